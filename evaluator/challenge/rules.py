"""Who may enter a challenge, when, and how often."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise, permutations
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_NAMED_ZONE = re.compile(r"(.*\d:\d\d) +([A-Za-z][\w/+-]*)")


def parse_moment(given: object) -> datetime:
    """A date alone, or a time without a zone, ends at another instant in each country."""
    text, moment = re.sub(r" *(UTC|GMT)? *(?=[+-]\d\d:\d\d$)", "", str(given).strip()), None
    with suppress(ValueError, ZoneInfoNotFoundError, OSError):
        if named := _NAMED_ZONE.fullmatch(text):
            zone = ZoneInfo({"aoe": "Etc/GMT+12", "utc": "UTC"}.get(named[2].lower(), named[2]))
            moment = datetime.fromisoformat(named[1]).replace(tzinfo=zone)
        elif re.search(r"[T ]\d\d:\d\d", text):
            moment = datetime.fromisoformat(text)
    if moment is None or moment.tzinfo is None or not 2000 <= moment.year < 3000:
        raise ValueError(
            f"{text[:60]!r} needs a date, a time and a zone, as in 2027-05-10 23:59 Europe/Zurich, "
            "2027-05-10 23:59 AoE or 2027-05-10 23:59 UTC+02:00"
        )
    return datetime.fromisoformat(moment.isoformat())


def parse_deadline(given: object) -> datetime:
    """One that names no second includes its whole minute: 23:59 lasts until midnight."""
    moment, names_second = parse_moment(given), re.search(r"[T ]\d\d:\d\d:\d", str(given))
    return moment if names_second else moment.replace(second=59, microsecond=999_999)


def as_named(deadline: datetime) -> datetime:
    """The minute that a deadline was given as."""
    return deadline.replace(second=0, microsecond=0) if deadline.microsecond == 999_999 else deadline


def in_utc(moment: datetime) -> str:
    """How every page and message writes a time."""
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


Moment = Annotated[datetime, BeforeValidator(parse_moment)]
Deadline = Annotated[datetime, BeforeValidator(parse_deadline)]
_Count = Annotated[int, Field(gt=0, le=1_000_000)]


class _Rule(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)


class RegistrationRules(_Rule):
    # With "none", signing in is enough.
    mode: Literal["none", "open", "approval"] = "none"
    closes: Deadline | None = None
    agreement: str = ""
    # Changing it asks everyone to sign again.
    agreement_version: str = Field("1", min_length=1, max_length=40)
    team_size: _Count = 8

    @model_validator(mode="after")
    def _is_asked_for(self) -> Self:
        if self.mode == "none" and (self.agreement or self.closes):
            raise ValueError('an agreement or a closing date needs the mode "open" or "approval"')
        return self


class Phase(_Rule):
    name: str = Field(min_length=1, max_length=60)
    # What is stored under one of these belongs to it.
    earlier_names: list[Annotated[str, Field(min_length=1, max_length=60)]] = []
    opens: Moment | None = None
    closes: Deadline | None = None
    # Whether its entries can be final ones.
    counts: bool = True
    # The numbers of its tasks. By default it has all.
    tasks: list[int] = []
    # While it is open, how often the entries so far are run on the private rows.
    cut_offs: Literal["weekly", "monthly", "quarterly"] | None = None

    def has_task(self, number: int) -> bool:
        return not self.tasks or number in self.tasks

    def last_cut_off(self, now: datetime) -> datetime | None:
        """The start, in UTC, of this week, month or quarter. None unless the phase was open then, and is."""
        if not self.cut_offs or (self.closes and self.closes <= now):
            return None
        day = now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        if self.cut_offs == "weekly":
            start = day - timedelta(days=day.weekday())
        else:
            months_in = (day.month - 1) % 3 if self.cut_offs == "quarterly" else 0
            start = day.replace(month=day.month - months_in, day=1)
        return None if self.opens and start <= self.opens else start

    @model_validator(mode="after")
    def _runs_forwards(self) -> Self:
        if self.opens and self.closes and as_named(self.closes) <= self.opens:
            raise ValueError(f"{self.name} closes before it opens")
        return self


class Page(_Rule):
    """Of the challenge's own, such as its rules or how to cite it."""

    title: str = Field(min_length=1, max_length=60)
    # Markdown. An image is named as its file in the folder `pictures`.
    text: str = Field("", max_length=100_000)


class Quota(_Rule):
    """For one team, in one task and phase."""

    daily: _Count = 10
    total: _Count = 100
    at_once: _Count = 10
    failed_rehearsals: _Count = 50


def _in_turn(phases: list[Phase]) -> list[Phase]:
    if len({phase.name for phase in phases}) < len(phases):
        raise ValueError("two phases have the same name")
    for phase, other in permutations(phases, 2):
        if taken := set(phase.earlier_names) & {other.name, *other.earlier_names}:
            raise ValueError(
                f"{min(taken)} was the name of the phase {phase.name}, so no other phase can have it"
            )
    for earlier, later in pairwise(phases):
        if not (earlier.closes and later.opens and as_named(earlier.closes) <= later.opens):
            raise ValueError(f"{earlier.name} must close before {later.name} opens")
    return phases


Phases = Annotated[list[Phase], Field(min_length=1), AfterValidator(_in_turn)]
