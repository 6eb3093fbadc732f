"""Every ranking, computed in the background and kept ready. A request only reads."""

import threading
import time

from sqlalchemy import select

from evaluator.challenge.config import Task
from evaluator.errors import InputError, NotAllowed
from evaluator.items import Split
from evaluator.ranking.schemes import Schemes, compare_schemes
from evaluator.ranking.uncertainty import Difference
from portal.accounts.actors import VISITOR, Actor
from portal.context import Portal
from portal.leaderboard.certainty import Certainty
from portal.leaderboard.entries import final_entries
from portal.leaderboard.model import LeaderboardRow, board_of, ranked, scored_entries
from portal.leaderboard.public import PublicResults
from portal.leaderboard.releases import Preview, digest_of, publish, stored_releases
from portal.store.tables import Team

# Entries that are not their team's best get their intervals a few at a time, so that no new score waits.
_SECONDS_FOR_THE_REST = 2
# At a deadline scores come several a second, and submissions must keep most of the processor.
_REST_FOR_EACH_SECOND, _LONGEST_REST_SECONDS = 30, 3
_PORTAL_ITSELF = Actor(is_organizer=True)


class LeaderboardCache:
    def __init__(self, portal: Portal) -> None:
        self._portal = portal
        self._standings: dict[int, PublicResults] = {}
        self._previews: dict[int, Preview] = {}
        self._certainties: dict[tuple[int, Split], Certainty] = {}
        self._lock, self._is_stale = threading.Lock(), True
        self._pacing, self._rested_at = threading.Lock(), 0.0
        self.over_tasks: Schemes | None = None
        portal.results_changed.listeners.append(self._mark_stale)
        self.refresh()

    def refresh(self) -> None:
        with self._lock:
            if not self._is_stale:
                return
            self._is_stale = False
            try:
                for task in self._portal.challenge.ready_tasks:
                    self._rebuild(task)
                self.over_tasks = self._rank_over_tasks()
            except BaseException:
                self._is_stale = True
                raise

    def refresh_in_turn(self) -> None:
        """For the background. A call that finds another at work leaves it to that one."""
        if not self._pacing.acquire(blocking=False):
            return
        try:
            # A score that came during the first pass need not wait for the next tick.
            for _ in range(2):
                if self._is_stale:
                    time.sleep(max(0, self._rested_at - time.monotonic()))
                    started = time.thread_time()
                    self.refresh()
                    rest = min(_REST_FOR_EACH_SECOND * (time.thread_time() - started), _LONGEST_REST_SECONDS)
                    self._rested_at = time.monotonic() + rest
        finally:
            self._pacing.release()

    def standings(self, task: int) -> PublicResults:
        return self._standings.get(task) or self._standings[self._portal.task(task).number]

    def entry(self, submission: int) -> tuple[PublicResults, LeaderboardRow]:
        for standings in self._standings.values():
            if row := standings.by_submission.get(submission):
                return standings, row
        raise NotAllowed("There is no such entry on the board.")

    def compare(self, one: int, other: int) -> Difference | None:
        (standings, first), (others, second) = self.entry(one), self.entry(other)
        if standings.board.task != others.board.task:
            raise InputError("The two entries are of different tasks.")
        return standings.compare(first, second)

    def preview(self, actor: Actor, number: int) -> Preview:
        """The final ranking as a release would freeze it."""
        actor.require_organizer()
        task = self._portal.task(number)
        if number not in self._previews:
            raise InputError(f"Task {number} has no {task.final_split} split yet.")
        return self._previews[number]

    def release(self, actor: Actor, number: int, *, seen: str, reason: str) -> int:
        actor.require_organizer()
        self.refresh()
        if (preview := self.preview(actor, number)).digest != seen:
            raise InputError("The results have changed since your preview. Look at them again.")
        released = publish(self._portal, actor, preview, reason)
        self.refresh()
        return released

    def _mark_stale(self) -> None:
        self._is_stale = True

    def _rebuild(self, task: Task) -> None:
        portal, final = self._portal, Split(task.final_split)
        with portal.database.reading() as session:
            entries = scored_entries(portal, session, VISITOR, task, Split.PUBLIC)
            releases = stored_releases(session, task.number)
            chosen = set(final_entries(portal, session, task))
            sealed = scored_entries(portal, session, _PORTAL_ITSELF, task, final, only=chosen)
        certainty = self._certainty(task, Split.PUBLIC)
        board = certainty.judge(board_of(portal, task, Split.PUBLIC, entries))
        until = time.monotonic() + _SECONDS_FOR_THE_REST
        rows = []
        for row in ranked(task, entries):
            has_time = time.monotonic() < until or certainty.knows(row)
            rows.append(certainty.with_intervals(row) if has_time else row)
            self._is_stale = self._is_stale or not has_time
        self._standings[task.number] = PublicResults(board, rows, releases, certainty)
        if portal.challenge.items(task.number, final):
            sealed = [row for row in sealed if not row.is_outdated]
            result = self._certainty(task, final).judge(board_of(portal, task, final, sealed))
            lacking = chosen - {row.submission for row in sealed}
            unscored = sorted({row.team for row in entries if row.submission in lacking})
            digest = digest_of(result)
            is_released = bool(releases) and digest_of(releases[-1].board) == digest
            self._previews[task.number] = Preview(result, digest, unscored, len(releases) + 1, is_released)

    def _certainty(self, task: Task, split: Split) -> Certainty:
        challenge, known = self._portal.challenge, self._certainties.get((task.number, split))
        if not known or known.checksum != challenge.checksum(task.number, split):
            known = self._certainties[task.number, split] = Certainty(
                challenge, self._portal.files, task, split
            )
        return known

    def _rank_over_tasks(self) -> Schemes | None:
        with self._portal.database.reading() as session:
            names: dict[int | None, str] = {
                row.id: row.name for row in session.execute(select(Team.id, Team.name))
            }
        places = {
            f"Task {number}": {names[r.team_id]: float(r.rank) for r in standings.headline.rows if r.rank}
            for number, standings in self._standings.items()
        }
        return compare_schemes(list({team: None for own in places.values() for team in own}), places)
