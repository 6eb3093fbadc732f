"""What a card holds. A part that was not measured is empty."""

from dataclasses import dataclass, field, replace
from math import ceil, floor
from typing import Self

Interval = tuple[float, float]
# A script can write in every digit that is shown, and an interval needs few.
_DECIMALS = 2


@dataclass(frozen=True)
class GroupScore:
    name: str
    cases: int
    value: float
    # 95%. None for a single case.
    interval: Interval | None


@dataclass(frozen=True)
class Gap:
    better: str
    worse: str
    value: float
    # 95%, for all pairs of groups on the card together.
    interval: Interval | None
    # The strictest of a few levels at which it is significant, corrected in the same way. 1 if it is at none.
    level: float

    @property
    def is_real(self) -> bool:
        return self.level < 1


@dataclass(frozen=True)
class Subgroups:
    """Of one column."""

    groups: list[GroupScore]
    # The largest that is real, or else the largest.
    gap: Gap | None = None


@dataclass(frozen=True)
class Change:
    """The score on some rows with changed images, less the score on the same rows unchanged."""

    value: float
    # 95%.
    interval: Interval | None
    rows: int
    # Whether the run gave no answer to any of them, as when it has crashed there.
    is_unanswered: bool = False


@dataclass(frozen=True)
class Cost:
    """For one question, but for the memory and the parameters."""

    device: str = ""
    # At most, since it is of the run's rounded time.
    seconds: float | None = None
    gpu_mb: int | None = None
    parameters: int | None = None
    # Of an endpoint: in and out.
    tokens: tuple[int, int] | None = None
    usd: float | None = None


@dataclass(frozen=True)
class Card:
    # The title of the metric that all its scores are in.
    metric: str
    direction: str
    # By column.
    subgroups: dict[str, Subgroups] = field(default_factory=dict)
    # By perturbation.
    robustness: dict[str, Change] = field(default_factory=dict)
    other_images: Change | None = None
    cost: Cost | None = None

    @property
    def worst_group(self) -> tuple[str, GroupScore] | None:
        """With its column."""
        sign = 1 if self.direction == "higher" else -1
        compared = {column: own.groups for column, own in self.subgroups.items() if own.groups[1:]}
        groups = [(column, group) for column, own in compared.items() for group in own]
        return min(groups, key=lambda pair: sign * pair[1].value, default=None)

    def is_harmful(self, change: Change) -> bool:
        """Whether the whole interval lies on the worse side."""
        if change.interval is None or change.is_unanswered:
            return False
        return change.interval[1] < 0 if self.direction == "higher" else change.interval[0] > 0

    def for_the_public(self, least_group: int, score_decimals: int) -> Self:
        """A group's score has as many decimals as on the board, and all that is new has fewer."""
        subgroups = {}
        for column, own in self.subgroups.items():
            groups = [
                replace(group, value=round(group.value, score_decimals), interval=_outwards(group.interval))
                for group in own.groups
                if group.cases >= least_group
            ]
            values, gap = {group.name: group.value for group in groups}, own.gap
            if gap and {gap.better, gap.worse} <= values.keys():
                value = round(abs(values[gap.better] - values[gap.worse]), score_decimals)
                subgroups[column] = Subgroups(
                    groups, replace(gap, value=value, interval=_outwards(gap.interval))
                )
            elif groups:
                subgroups[column] = Subgroups(groups)
        return replace(
            self,
            subgroups=subgroups,
            robustness={
                name: _rounded(own) for name, own in self.robustness.items() if own.rows >= least_group
            },
            other_images=self.other_images and _rounded(self.other_images),
        )


@dataclass(frozen=True)
class ReviewedRow:
    """A published row, with a run's reply to it."""

    key: str
    question: str
    reply: str
    # Empty where no answer was found.
    reading: str
    reference: str
    is_right: bool


def _rounded(change: Change) -> Change:
    return replace(change, value=round(change.value, _DECIMALS) + 0.0, interval=_outwards(change.interval))


def _outwards(interval: Interval | None) -> Interval | None:
    if interval is None:
        return None
    scale = 10**_DECIMALS
    return floor(interval[0] * scale) / scale + 0.0, ceil(interval[1] * scale) / scale + 0.0
