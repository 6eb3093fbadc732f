"""All that the public may know of a task, at one moment."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar, cast

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError, NotAllowed
from evaluator.ranking.uncertainty import Difference
from portal.leaderboard.building import Contenders
from portal.leaderboard.certainty import Certainty, paired_difference
from portal.leaderboard.entries import entries_apart, entries_on
from portal.leaderboard.model import Leaderboard, LeaderboardRow
from portal.leaderboard.snapshots import Snapshot
from portal.store.editions import find_edition
from portal.store.tables import Edition, EditionState, Score
from portal.submissions.phases import is_scored_on, late_phases

_Part = TypeVar("_Part")
_OUTDATED = (
    "This ranking is outdated: the task's rows, references or metrics have changed since it was measured. It "
    "stays until the organizers have applied the new scores."
)
_NEWER = "These submissions came after the change. They join the ranking once all are scored in the new way."
_OLDER = "These were measured on earlier rows, references or metrics, so their scores do not compare."


@dataclass(frozen=True)
class LiveBoard:
    """One public split."""

    contenders: Contenders
    certainty: Certainty
    board: Leaderboard
    # With the intervals that are ready.
    entries: list[LeaderboardRow]
    apart: list[Contenders]

    @classmethod
    def read(cls, challenge: Challenge, session: Session, task: Task, certainty: Certainty) -> Self:
        edition = certainty.edition
        is_outdated = find_edition(session, edition.place, (EditionState.COMING,)) is not None
        entries = entries_on(session, edition, is_scored_on(challenge, edition.place))
        read = partial(Contenders.read, session, task, late=late_phases(challenge))
        own = read(edition, entries, is_outdated=is_outdated).with_reported(session)
        notice, apart = _OUTDATED if is_outdated else "", []
        if not entries and not notice and _has_no_value(session, edition):
            notice = f"Nobody can be ranked: {edition.rank_by} has nothing to count on this split."
        for other, theirs in entries_apart(challenge, session, edition):
            is_newer = other.state == EditionState.COMING and other.place == edition.place
            one = read(other, theirs, is_outdated=not is_newer)
            apart.append(replace(one, blank=replace(one.blank, notice=_NEWER if is_newer else _OLDER)))
        teams = {entry.team for entry in entries}
        shown = filter(None, (_unranked(one, teams) for one in apart))
        own = replace(own, blank=replace(own.blank, notice=notice, apart=tuple(shown)))
        return cls(own, certainty, certainty.judge(own.leaderboard()), own.all_entries(), apart)

    def labelled(self, label: str) -> Leaderboard:
        return self.certainty.judge(self.contenders.leaderboard(label)) if label else self.board

    @cached_property
    def by_submission(self) -> dict[int | None, tuple[Leaderboard, LeaderboardRow]]:
        apart = {row.submission: (one.blank, row) for one in self.apart for row in one.rows.values()}
        return apart | {row.submission: (self.board, row) for row in self.entries}

    def entry(self, submission: int) -> tuple[Leaderboard, LeaderboardRow]:
        return self.by_submission[submission]

    def compare(self, one: int, other: int) -> Difference | None:
        if not {one, other} <= self.contenders.rows.keys():
            raise InputError("The two submissions are not on one board, so their scores do not compare.")
        first, second = (self.contenders.rows[submission] for submission in (one, other))
        gap = first.scores[self.board.rank_by] - second.scores[self.board.rank_by]
        return paired_difference(gap, self.certainty.draws(first), self.certainty.draws(second))


@dataclass(frozen=True)
class PublicResults:
    # By the name of each phase that has a public split. Phases that share it share their board.
    boards: dict[str, LiveBoard]
    releases: list[Snapshot]
    # The latest of those that rank the last round.
    final: Snapshot | None
    # Pages and files that were made from it. They go when it goes.
    made: dict[object, Future[tuple[bytes, str]]] = field(default_factory=dict)
    _parts: dict[object, Any] = field(default_factory=dict)

    def part(self, key: object, make: Callable[[], _Part]) -> _Part:
        """What many pages share. No visitor's text may be in the key, as these are never dropped."""
        if key not in self._parts:
            self._parts[key] = make()
        return cast(_Part, self._parts[key])

    @property
    def headline(self) -> Leaderboard:
        return self.final.board if self.final else self.live().board

    @property
    def distinct_boards(self) -> dict[str, LiveBoard]:
        """Each under the name of its first phase."""
        first = {one.board.phase: name for name, one in reversed(self.boards.items())}
        return {name: one for name, one in self.boards.items() if name in first.values()}

    @property
    def standing_releases(self) -> list[Snapshot]:
        """Those that have not been corrected."""
        return list({release.board.phase: release for release in self.releases}.values())

    def live(self, phase: str = "") -> LiveBoard:
        """By default the latest that has a team."""
        if not phase:
            boards = list(self.boards.values())
            return next((one for one in reversed(boards) if one.board.rows), boards[0])
        if phase not in self.boards:
            raise NotAllowed(f"There is no board for that phase. There is one for: {', '.join(self.boards)}.")
        return self.boards[phase]

    def correcting(self, release: Snapshot) -> Snapshot | None:
        """The release that holds in this one's place, if it has been corrected."""
        latest = next(one for one in reversed(self.releases) if one.board.phase == release.board.phase)
        return None if latest is release else latest

    def release(self, number: int) -> Snapshot:
        if not 1 <= number <= len(self.releases):
            raise NotAllowed("There is no such release.")
        return self.releases[number - 1]


def _has_no_value(session: Session, edition: Edition) -> bool:
    own = select(Score.by_metric).where(Score.edition_id == edition.id, Score.problem == "")
    return edition.rank_by not in (session.scalars(own.limit(1)).all() or [edition.metrics])[0]


def _unranked(apart: Contenders, ranked_teams: set[int]) -> Leaderboard | None:
    """A team that is ranked need not be shown with its outdated entries too."""
    entries = [
        e for e in apart.entries if not (apart.rows[e.submission].is_outdated and e.team in ranked_teams)
    ]
    board = replace(apart, entries=entries).leaderboard()
    return replace(board, rows=tuple(replace(row, rank=None) for row in board.rows)) if board.rows else None
