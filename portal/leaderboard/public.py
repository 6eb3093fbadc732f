"""All that the public may know of a task, at one moment."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar, cast

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError, NotAllowed
from evaluator.ranking.uncertainty import Difference
from portal.leaderboard.building import Contenders
from portal.leaderboard.entries import Entry, entries_apart, entries_on
from portal.leaderboard.intervals import Intervals, paired_difference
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
    resampled: Intervals
    board: Leaderboard
    # With the intervals that are ready.
    entries: list[LeaderboardRow]
    apart: list[Contenders]

    @classmethod
    def read(cls, challenge: Challenge, session: Session, task: Task, resampled: Intervals) -> Self:
        edition, by_model = resampled.edition, challenge.config.ranks_models
        is_outdated = find_edition(session, edition.split_id, (EditionState.COMING,)) is not None
        entries = entries_on(session, edition, is_scored_on(challenge, edition.split_id), by_model=by_model)
        ranked = Contenders.read(
            session,
            task,
            edition,
            entries,
            is_outdated=is_outdated,
            late=late_phases(challenge),
            by_model=by_model,
        )
        # While the board is outdated, today's rows are not those that it shows.
        may_rank = by_model and not is_outdated
        ranked_on = challenge.test_set(edition.split_id).questions_checksum if may_rank else None
        ranked = ranked.with_reported(session, ranked_on=ranked_on)
        notice = ""
        if is_outdated:
            notice = _OUTDATED
        elif not entries and _has_no_value(session, edition):
            notice = f"Nobody can be ranked: {edition.rank_by} has nothing to count on this split."
        apart = _read_apart(challenge, session, task, edition)
        with_rank = {entry.contender for entry in entries}
        unranked = [_unranked(contenders, with_rank) for contenders in apart]
        blank = replace(ranked.blank, notice=notice, apart=tuple(filter(None, unranked)))
        ranked = replace(ranked, blank=blank)
        return cls(
            contenders=ranked,
            resampled=resampled,
            board=resampled.judge(ranked.leaderboard()),
            entries=ranked.all_entries(),
            apart=apart,
        )

    def labelled(self, label: str) -> Leaderboard:
        return self.resampled.judge(self.contenders.leaderboard(label)) if label else self.board

    @cached_property
    def by_submission(self) -> dict[int | None, tuple[Leaderboard, LeaderboardRow]]:
        apart = {row.submission: (other.blank, row) for other in self.apart for row in other.rows.values()}
        return apart | {row.submission: (self.board, row) for row in self.entries}

    def entry(self, submission: int) -> tuple[Leaderboard, LeaderboardRow]:
        board, row = self.by_submission[submission]
        # One that stands apart was scored on another edition.
        return board, self.resampled.with_card(row) if board is self.board else row

    def compare(self, one: int, other: int) -> Difference | None:
        if not {one, other} <= self.contenders.rows.keys():
            raise InputError("The two submissions are not on one board, so their scores do not compare.")
        first, second = (self.contenders.rows[submission] for submission in (one, other))
        gap = first.scores[self.board.rank_by] - second.scores[self.board.rank_by]
        return paired_difference(gap, self.resampled.draws(first), self.resampled.draws(second))


@dataclass(frozen=True)
class PublicResults:
    # By the name of each phase that has a public split. Phases that share it share their board.
    boards: dict[str, LiveBoard]
    releases: list[Snapshot]
    # The latest of those that rank the last round for good, and not at a cut-off.
    final: Snapshot | None
    # Each phase's name by its earlier ones, which old links have.
    renamed_phases: dict[str, str]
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
        first_names: dict[str, str] = {}
        for name, live in self.boards.items():
            first_names.setdefault(live.board.phase, name)
        return {name: self.boards[name] for name in first_names.values()}

    @property
    def standing_releases(self) -> list[Snapshot]:
        """The releases that have not been corrected."""
        return list({release.board.occasion: release for release in self.releases}.values())

    def live(self, phase: str = "") -> LiveBoard:
        """By default the latest that a team has entered. Submissions can be carried over long before."""
        if not phase:
            boards = list(self.boards.values())
            entered = (
                live for live in reversed(boards) if not all(row.is_carried_over for row in live.board.rows)
            )
            return next(entered, boards[0])
        phase = self.renamed_phases.get(phase, phase)
        if phase not in self.boards:
            raise NotAllowed(f"There is no board for that phase. There is one for: {', '.join(self.boards)}.")
        return self.boards[phase]

    def correcting(self, release: Snapshot) -> Snapshot | None:
        """The release that holds in this one's place, if it has been corrected."""
        latest = next(
            later for later in reversed(self.releases) if later.board.occasion == release.board.occasion
        )
        return None if latest is release else latest

    def release(self, number: int) -> Snapshot:
        if not 1 <= number <= len(self.releases):
            raise NotAllowed("There is no such release.")
        return self.releases[number - 1]


def _read_apart(challenge: Challenge, session: Session, task: Task, edition: Edition) -> list[Contenders]:
    """The submissions that belong on the edition's board but have scores only on others, by edition."""
    apart = []
    for other, entries in entries_apart(challenge, session, edition):
        is_newer = other.state == EditionState.COMING and other.split_id == edition.split_id
        contenders = Contenders.read(
            session,
            task,
            other,
            entries,
            is_outdated=not is_newer,
            late=late_phases(challenge),
            by_model=challenge.config.ranks_models,
        )
        blank = replace(contenders.blank, notice=_NEWER if is_newer else _OLDER)
        apart.append(replace(contenders, blank=blank))
    return apart


def _has_no_value(session: Session, edition: Edition) -> bool:
    """Whether runs have been scored, and the ranking metric has found nothing to count in them."""
    scored = select(Score.by_metric).where(Score.edition_id == edition.id, Score.problem == "")
    by_metric = session.scalar(scored.limit(1))
    return by_metric is not None and edition.rank_by not in by_metric


def _unranked(apart: Contenders, with_rank: set[int | str]) -> Leaderboard | None:
    """None if it has no row to show. A team that is ranked is not shown with its outdated submissions too."""

    def is_shown(entry: Entry) -> bool:
        return entry.contender not in with_rank or not apart.rows[entry.submission].is_outdated

    board = replace(apart, entries=list(filter(is_shown, apart.entries))).leaderboard()
    if not board.rows:
        return None
    return replace(board, rows=tuple(replace(row, rank=None) for row in board.rows))
