"""Every ranking, computed in the background and kept ready. A request only reads."""

import threading
import time
from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError, NotAllowed
from evaluator.items import Split
from evaluator.ranking.schemes import Schemes, compare_schemes
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.leaderboard.intervals import Intervals
from portal.leaderboard.public import LiveBoard, PublicResults
from portal.leaderboard.releases import Preview, digest_of, final_ranking, publish, reasons_to_wait
from portal.leaderboard.snapshots import (
    Details,
    Snapshot,
    best_scores,
    read_snapshot,
    terms_of,
    with_statistics,
)
from portal.scoring.audits import audit_for_report
from portal.scoring.corrections import count_corrected
from portal.scoring.statistics import store_intervals, stored_intervals
from portal.store.editions import find_edition
from portal.store.tables import Release, Submission, Team
from portal.submissions.rounds import Round, chosen_round, rounds_of

# Entries that are not their team's best get their intervals a few at a time, so that no new score waits.
_SECONDS_FOR_THE_REST = 2
# At a deadline scores come several a second, and submissions must keep most of the processor.
_REST_FOR_EACH_SECOND, _LONGEST_REST_SECONDS = 30, 3


class LeaderboardCache:
    def __init__(self, portal: Portal) -> None:
        self._portal = portal
        self._results: dict[int, PublicResults] = {}
        self._previews: dict[SplitId, Preview] = {}
        self._resampled_editions: dict[SplitId, Intervals] = {}
        self._lock, self._is_stale = threading.Lock(), True
        self._pacing, self._rested_at = threading.Lock(), 0.0
        self.over_tasks: Schemes | None = None
        portal.signals.results_changed.listeners.append(self._mark_stale)
        self._has_previews = False
        # Visitors do not wait for what only organizers see.
        self.refresh(with_previews=False)

    def refresh(self, *, with_previews: bool = True) -> None:
        with self._lock:
            if not self._is_stale:
                return
            self._is_stale = not with_previews
            try:
                with self._portal.database.reading() as session:
                    for task in self._portal.challenge.ready_tasks:
                        self._rebuild(session, task, with_previews)
                    self.over_tasks = self._rank_over_tasks(session)
                self._has_previews |= with_previews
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
            self._store_intervals()
        finally:
            self._pacing.release()

    def results(self, task: int) -> PublicResults:
        return self._results.get(task) or self._results[self._portal.task(task).number]

    def holder_of(self, submission: int, release: int = 0) -> LiveBoard | Snapshot:
        """Where an entry's figures are: in that release, on its board, or in a release that still holds."""
        with self._portal.database.reading() as session:
            results = self._results.get(session.scalar(select(Submission.task).filter_by(id=submission)) or 0)
        if results and release:
            return results.release(release)
        for board in results.boards.values() if results else ():
            if submission in board.by_submission:
                return board
        for snapshot in reversed(results.releases) if results else ():
            if any(row.submission == submission for row in snapshot.board.all_rows):
                if later := results and results.correcting(snapshot):
                    raise NotAllowed(
                        f"Submission {submission} is not ranked. It was in release {snapshot.number}, which "
                        f"release {later.number} has corrected."
                    )
                return snapshot
        raise NotAllowed("There is no such submission on the board.")

    def preview(self, actor: Actor, number: int, phase: str = "") -> Preview:
        """The final ranking as a release would freeze it."""
        actor.require_organizer()
        own_round = chosen_round(self._portal, number, phase)
        earlier = self._previews.get(own_round.split_id)
        if not self._has_previews or (earlier and earlier.board.cut_off != own_round.cut_off):
            self._mark_stale()
            self.refresh()
        return self._ready_preview(own_round)

    def _ready_preview(self, round_: Round) -> Preview:
        preview = self._previews.get(round_.split_id)
        if not preview:
            raise InputError(f"Task {round_.task.number} has no {round_.split_id} yet.")
        with self._portal.database.reading() as session:
            return replace(preview, waiting=reasons_to_wait(self._portal, session, round_, preview))

    def resampled(self, split_id: SplitId) -> Intervals:
        return self._resampled_editions[split_id]

    def release(self, actor: Actor, number: int, *, seen: str, reason: str, phase: str = "") -> int:
        actor.require_organizer()
        portal, round_ = self._portal, chosen_round(self._portal, number, phase)
        audit = audit_for_report(portal, actor, round_.split_id)
        self._mark_stale()
        self.refresh()
        with self._lock, portal.database.reading() as session:
            preview = self._ready_preview(round_)
            if preview.digest != seen:
                raise InputError("The results have changed since your preview. Look at them again.")
            if preview.waiting:
                raise InputError(" ".join(preview.waiting))
            results, last = self.results(number), round_.phases[-1].name
            public = results.live(last if last in results.boards else "").contenders
            details = Details(
                terms=terms_of(round_.task),
                public=best_scores(public),
                audit=audit,
                corrections=count_corrected(portal.challenge, number),
            )
            details = with_statistics(
                details, session, portal.files, preview.board, self.resampled(round_.split_id)
            )
        released = publish(portal, actor, round_, preview, details, reason)
        self.refresh()
        return released

    def _store_intervals(self) -> None:
        for resampled in [
            resampled_edition
            for resampled_edition in list(self._resampled_editions.values())
            if resampled_edition.unstored
        ]:
            found, resampled.unstored = resampled.unstored, {}
            with self._portal.database.transaction() as session:
                store_intervals(session, resampled.edition, dict(found))

    def _mark_stale(self) -> None:
        self._is_stale = True

    def _rebuild(self, session: Session, task: Task, with_previews: bool) -> None:
        portal, challenge = self._portal, self._portal.challenge
        split_ids = {
            p.name: challenge.split_in(task.number, Split.PUBLIC, p.name)
            for p in challenge.config.phases_with(task.number)
        }
        boards = {
            split_id: self._with_intervals(LiveBoard.read(challenge, session, task, resampled))
            for split_id in set(split_ids.values())
            if (resampled := self._resampled(session, split_id))
        }
        releases = list(self._results[task.number].releases) if task.number in self._results else []
        newer = select(Release).where(Release.task == task.number, Release.number > len(releases))
        releases += [
            read_snapshot(portal.files, release, challenge.config)
            for release in session.scalars(newer.order_by(Release.number))
        ]
        latest = None
        for whole_round in rounds_of(challenge, task):
            round_ = whole_round.at(portal.now())
            occasion = round_.split_id.phase, round_.cut_off
            latest = next(
                (release for release in reversed(releases) if release.board.occasion == occasion), None
            )
            resampled = self._resampled(session, round_.split_id)
            if resampled and with_previews:
                preview = final_ranking(portal, session, round_, resampled)
                self._previews[round_.split_id] = replace(
                    preview,
                    number=len(releases) + 1,
                    corrects=latest.number if latest else 0,
                    is_released=latest is not None and digest_of(latest.board) == preview.digest,
                )
        final = None if latest and latest.board.cut_off else latest
        by_phase = {name: boards[split_id] for name, split_id in split_ids.items() if split_id in boards}
        self._results[task.number] = PublicResults(by_phase, releases, final, challenge.config.renamed_phases)

    def _with_intervals(self, live: LiveBoard) -> LiveBoard:
        until, rows = time.monotonic() + _SECONDS_FOR_THE_REST, []
        for row in live.entries:
            has_time = time.monotonic() < until or live.resampled.knows(row)
            rows.append(live.resampled.with_intervals(row) if has_time else row)
            self._is_stale = self._is_stale or not has_time
        return replace(live, entries=rows)

    def _resampled(self, session: Session, split_id: SplitId) -> Intervals | None:
        if not self._portal.challenge.imported(split_id) or not (edition := find_edition(session, split_id)):
            return None
        if (
            split_id not in self._resampled_editions
            or self._resampled_editions[split_id].edition.id != edition.id
        ):
            least_group = self._portal.challenge.config.task(split_id.task).least_group
            self._resampled_editions[split_id] = Intervals(
                self._portal.files, edition, stored_intervals(session, edition), least_group
            )
        return self._resampled_editions[split_id]

    def _rank_over_tasks(self, session: Session) -> Schemes | None:
        # A release has the names that teams had then.
        team_names: dict[int | None, str] = {
            row.id: row.name for row in session.execute(select(Team.id, Team.name))
        }
        ranks: dict[str, dict[str, float]] = {}
        for number, results in self._results.items():
            # With tracks among them, the mean rank would mostly say how many a team has entered.
            if results.boards and not self._portal.challenge.config.task(number).track_of:
                board = results.headline
                ranks[f"Task {number}"] = {
                    row.team if board.ranks_models else team_names[row.team_id]: float(row.rank)
                    for row in board.rows
                    if row.rank
                }
        return compare_schemes(list({name: None for own in ranks.values() for name in own}), ranks)
