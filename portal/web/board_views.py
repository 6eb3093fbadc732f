"""Which of a task's rows a visitor has asked for, and in which order. Pages and files share it."""

from dataclasses import dataclass
from functools import partial
from itertools import compress
from math import inf
from typing import Any, Literal, Self
from urllib.parse import urlencode

from pydantic import BaseModel, ConfigDict, Field

from evaluator.items import Split
from evaluator.metrics.base import sign_of
from evaluator.reliance.measure import RELIANCE
from portal.context import Portal
from portal.entrants import entrant_of
from portal.entrants.facts import Access, ModelFacts, Training
from portal.leaderboard.model import Leaderboard, LeaderboardRow
from portal.leaderboard.public import LiveBoard, PublicResults
from portal.leaderboard.searching import finder, folded, natural
from portal.leaderboard.snapshots import Snapshot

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

    def query(self, **changes: object) -> str:
        return urlencode(self.model_copy(update={"page": 1} | changes).model_dump(exclude_defaults=True))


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
        if view.search or view.label or view.sort or view.filters_models:
            count_search(portal)
        live = results.live(view.phase)
        number = view.release_in(results)
        release = results.release(number) if number else None
        board = release.board if release else live.labelled(view.label)
        rows = live.entries if view.show == "all" and not release else board.all_rows
        if view.search:
            read = partial(_texts, rows)
            texts = results.part(("texts", view.phase), read) if rows is live.entries else read()
            rows = list(compress(rows, map(finder(view.search), texts)))
        rows = [row for row in rows if view.label in ("", row.label)]
        if view.filters_models:
            rows = [row for row in rows if view.admits(row.model)]
        return cls(live, release, board, _sorted(rows, board, view.sort))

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


def _texts(rows: list[LeaderboardRow]) -> list[str]:
    return [folded(" ".join(_words(row))) for row in rows]


def _words(row: LeaderboardRow) -> tuple[str, ...]:
    return (
        *(row.team, row.method, row.label, entrant_of(row.source).tag, (row.commit or "")[:7]),
        f"no. {row.submission}" if row.submission else "",
        row.accepted_at.date().isoformat() if row.accepted_at else "",
        row.image_reliance.verdict if row.image_reliance else "",
        *((row.entered_by, row.model.licence, row.model.base_model) if row.model else ()),
        "baseline" if row.is_baseline else "",
        "late" if row.is_late else "",
    )


def _sorted(rows: list[LeaderboardRow], board: Leaderboard, by: str) -> list[LeaderboardRow]:
    if by == "team":
        places = {
            team: at for at, team in enumerate(sorted(dict.fromkeys(r.team for r in rows), key=natural))
        }
        return sorted(rows, key=lambda row: places[row.team])
    if by == "date":
        return sorted(rows, key=lambda row: -(row.submission or 0))
    if by == RELIANCE:
        return sorted(rows, key=lambda row: -row.image_reliance.value if row.image_reliance else inf)
    if by in board.columns:
        sign = sign_of(board.columns[by].direction)
        return sorted(rows, key=lambda row: sign * row.scores[by] if by in row.scores else inf)
    return rows
