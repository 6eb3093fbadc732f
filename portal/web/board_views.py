"""Which of a task's rows a visitor has asked for, and in which order. Pages and files share it."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self
from urllib.parse import urlencode

from pydantic import BaseModel, ConfigDict, Field

from evaluator.errors import InputError
from evaluator.items import Split
from evaluator.metrics.base import sign_of
from evaluator.reliance.measure import RELIANCE
from portal.context import Portal
from portal.entrants import entrant_of
from portal.entrants.facts import Access, ModelFacts, Training
from portal.leaderboard.model import Leaderboard, LeaderboardRow
from portal.leaderboard.public import LiveBoard, PublicResults
from portal.leaderboard.searching import finder, folded, matches, natural
from portal.leaderboard.snapshots import Snapshot

Section = Literal["ranking", "scores", "groups", "certainty", "image", "cost", "progress", "papers"]
RELEASE_HELP = (
    "A release's number, or 0 for the public split. By default the final results, once they are out"
)


class View(BaseModel):
    model_config = ConfigDict(frozen=True)

    release: int | None = Field(None, ge=0, description=RELEASE_HELP)
    phase: str = Field("", max_length=60)
    show: Literal["best", "all"] = "best"
    search: str = Field("", max_length=100)
    label: str = Field("", max_length=100)
    sort: str = Field("", max_length=100, description="A metric, team or date")
    reverse: bool = Field(False, description="The other way round. Rows without a figure still come last")
    # These four are for a board that ranks models.
    size: int = Field(0, ge=0, le=10**6, description="At most so many billion parameters")
    licence: str = Field("", max_length=60)
    access: Access = ""
    training: Training = ""

    @property
    def filters_models(self) -> bool:
        return bool(self.size or self.licence or self.access or self.training)

    def admits(self, model: ModelFacts | None) -> bool:
        """A model of which a fact is not known passes no filter on that fact."""
        model = model or ModelFacts()
        is_small = model.parameters is not None and model.parameters <= self.size * 1e9
        wanted = (self.licence, model.licence), (self.access, model.access), (self.training, model.training)
        return (not self.size or is_small) and all(asked in ("", own) for asked, own in wanted)

    def release_in(self, results: PublicResults) -> int:
        """0 for the public split, which is also the only one to have a phase's board and all submissions."""
        if self.release is not None:
            return self.release
        return results.final.number if results.final and not self.phase and self.show == "best" else 0


class PageView(View):
    page: int = Field(1, ge=1, le=10**6)
    section: Section = "ranking"

    def query(self, **changes: object) -> str:
        changed = self.model_copy(update={"page": 1} | changes)
        return urlencode(changed.model_dump(include=set(PageView.model_fields), exclude_defaults=True))

    def sorted_by(self, key: str) -> str:
        """The query of a heading's link. A second click reverses the order."""
        return self.query(sort=key, reverse=key == self.sort and not self.reverse)


@dataclass(frozen=True, kw_only=True)
class ListedRow(LeaderboardRow):
    """A row that says which board it is from."""

    task: int
    split: Split
    phase: str
    release: int | None


@dataclass(frozen=True)
class Shown:
    live: LiveBoard
    release: Snapshot | None
    board: Leaderboard
    rows: list[LeaderboardRow]

    @classmethod
    def of(cls, portal: Portal, results: PublicResults, view: View) -> Self:
        if view.search or view.label or view.sort or view.reverse or view.filters_models:
            count_search(portal)
        live = results.live(view.phase)
        number = view.release_in(results)
        release = results.release(number) if number else None
        board = release.board if release else live.labelled(view.label)
        rows = live.entries if view.show == "all" and not release else board.all_rows
        if view.search:
            read = partial(_texts, rows)
            texts = results.part(("texts", view.phase), read) if rows is live.entries else read()
            rows = _found(rows, texts, view.search)
        rows = [row for row in rows if view.label in ("", row.label)]
        if view.filters_models:
            rows = [row for row in rows if view.admits(row.model)]
        return cls(live, release, board, _sorted(rows, board, view))

    def listed(self) -> list[ListedRow]:
        """With their scores in the order of the columns."""
        board, listed = self.board, []
        for row in self.rows:
            scores = {name: row.scores[name] for name in board.columns if name in row.scores} | row.scores
            facts: dict[str, Any] = vars(row) | {"scores": scores}
            listed.append(
                ListedRow(
                    **facts, task=board.task, split=board.split, phase=board.phase, release=board.release
                )
            )
        return listed


def count_search(portal: Portal) -> None:
    """Behind a proxy all visitors look alike, so they share this. The plain board never counts."""
    portal.rates.count("600/minute", "searches and comparisons", "everyone")


def _found(rows: list[LeaderboardRow], texts: list[str], search: str) -> list[LeaderboardRow]:
    """A number, day or commit finds a row only if it is the whole search. Or "Team 12" would find all."""
    has_words, whole = finder(search), folded(search).strip()
    number = submission_number(whole)
    is_day, is_commit = re.fullmatch(r"\d{4}-[\d-]*", whole), re.fullmatch(r"[0-9a-f]{4,}", whole)

    def is_named(row: LeaderboardRow) -> bool:
        if is_day and row.accepted_at:
            return row.accepted_at.date().isoformat().startswith(whole)
        if is_commit and row.commit and row.commit.startswith(whole):
            return True
        return number is not None and row.submission == number

    return [row for row, text in zip(rows, texts, strict=True) if has_words(text) or is_named(row)]


def submission_number(text: str) -> int | None:
    """Of "12", "no. 12" or "Its team, no. 12"."""
    found = re.fullmatch(r"(?:(?:.*, )?no\.? ?)?([0-9]{1,18})", text.strip().lower())
    return int(found[1]) if found else None


def submission_named(board: Leaderboard, text: str) -> int:
    """By its number, or by the name of its team or model."""
    if (number := submission_number(text)) is not None:
        return number
    names = {row.submission: folded(row.team) for row in board.all_rows if row.submission}
    found = [number for number, name in names.items() if name == folded(text).strip()]
    found = found or [number for number, name in names.items() if matches(text, name)]
    if len(found) != 1:
        how_many = f"{len(found)} names on this board match" if found else "No name on this board matches"
        raise InputError(f"{how_many} “{text}”. Choose one from the list, or give a submission's number.")
    return found[0]


def _texts(rows: list[LeaderboardRow]) -> list[str]:
    return [folded(" ".join(_words(row))) for row in rows]


def _words(row: LeaderboardRow) -> tuple[str, ...]:
    return (
        *(row.team, row.method, row.label, entrant_of(row.source).tag),
        row.image_reliance.verdict if row.image_reliance else "",
        *((row.entered_by, row.model.licence, row.model.base_model) if row.model else ()),
        "baseline" if row.is_baseline else "",
        "late" if row.is_late else "",
    )


def _sorted(rows: list[LeaderboardRow], board: Leaderboard, view: View) -> list[LeaderboardRow]:
    if not view.sort and not view.reverse:
        return rows
    values = _sort_values(rows, board, view.sort or board.rank_by)
    known = [(value, row) for value, row in zip(values, rows, strict=True) if value is not None]
    known.sort(key=lambda pair: pair[0], reverse=view.reverse)
    return [row for _, row in known] + [row for value, row in zip(values, rows, strict=True) if value is None]


def _sort_values(rows: list[LeaderboardRow], board: Leaderboard, by: str) -> list[float | None]:
    """The least comes first."""
    if by == "team":
        names = sorted(dict.fromkeys(row.team for row in rows), key=natural)
        positions = {team: position for position, team in enumerate(names)}
        return [positions[row.team] for row in rows]
    if by == "date":
        return [-row.submission if row.submission else None for row in rows]
    if by == RELIANCE:
        return [-row.image_reliance.value if row.image_reliance else None for row in rows]
    if by in board.columns:
        sign = sign_of(board.columns[by].direction)
        return [sign * row.figures[by] if by in row.figures else None for row in rows]
    return [None] * len(rows)
