"""Turns stored outputs into scores. It works from the database alone, so a restart loses nothing."""

import logging
import threading
import time
from concurrent.futures import wait
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.folder import Challenge
from evaluator.errors import Failed, Failure, Reason, is_disk_full
from evaluator.media.pixels import bare_png
from evaluator.reading.model import Unfinished
from evaluator.running.job import Stage
from evaluator.scoring.assessment import Assessment, assess
from evaluator.scoring.copy_check import NEIGHBOURS, find_neighbours, shown_neighbours
from evaluator.scoring.generated import Generated
from evaluator.scoring.process import Scorer
from portal.backup.schedule import BackupSchedule
from portal.context import Portal
from portal.scoring.corrections import proposed_challenge
from portal.scoring.desks import desk_of, keep_verdicts
from portal.scoring.editions import Unscored, lacks_reliance_on, lacks_score_on, runs_for, store_score
from portal.scoring.readings import tell_team
from portal.store.editions import LIVE, NEXT, find_edition
from portal.store.files import neighbour_key, neighbours_key, output_key, statistics_key
from portal.store.tables import NOT_ASKED, Edition, EditionState, Origin, Purpose, Run, State, Submission
from portal.submissions.choices import settle_choice
from portal.submissions.outputs import stored_output
from portal.submissions.states import Event, advance, fail_or_retry, is_due
from portal.submissions.uploads import take_repo_file

_BATCH = 200
_SHOWN_SIZE = 512, 512
# The next run would meet these too. All rescoring waits this long for each second of MEDVQA_RETRY_SECONDS.
_OUTAGES = {
    Reason.JUDGE_UNAVAILABLE: timedelta(seconds=6),
    Reason.READER_UNAVAILABLE: timedelta(seconds=6),
    Reason.STORAGE_UNAVAILABLE: timedelta(seconds=6),
    Reason.DISK_FULL: timedelta(seconds=6),
    Reason.METRIC_FAILED: timedelta(minutes=12),
}
# After any other fault of the platform, that one run waits.
_RUN_WAIT = timedelta(seconds=12)
_TRIES_BEFORE_HOLDING = 3
_logger = logging.getLogger(__name__)


class ScoringStep:
    """Each task with slow metrics has a step and a process of its own, so that it holds up no other."""

    def __init__(self, portal: Portal, *, slow: Scorer | None = None, task: int | None = None) -> None:
        self._portal, self._slow = portal, slow
        of_slow = [
            one.number
            for one in portal.challenge.ready_tasks
            if one.is_slow_to_score and task in (None, one.number)
        ]
        self._is_mine = Submission.task.in_(of_slow) if slow else Submission.task.not_in(of_slow)
        self._tasks = [
            one.number for one in portal.challenge.ready_tasks if (one.number in of_slow) == bool(slow)
        ]
        self._rescores_from = datetime.min.replace(tzinfo=UTC)
        # By run, until when it is not tried again.
        self._put_off: dict[int, datetime] = {}
        # New runs are scored on these anyway, so they need not be searched again.
        self._caught_up: set[int] = set()
        self._lock = threading.Lock()
        self.stop, self._again = threading.Event(), threading.Event()

    def score_waiting(self) -> None:
        """A call that finds another at work leaves it a note, and does not tie up a scheduler's thread."""
        self._again.set()
        while self._again.is_set() and self._lock.acquire(blocking=False):
            try:
                self._again.clear()
                while not self.stop.is_set() and (self._score_due() or self._rescore_next()):
                    pass
            finally:
                self._lock.release()

    def _due(self) -> list[int]:
        waiting = select(Run.id).join(Submission).where(Run.state == State.SCORING, is_due(self._portal))
        with self._portal.database.reading() as session:
            return list(session.scalars(waiting.where(self._is_mine).order_by(Run.id)))

    def _score_due(self) -> bool:
        run_ids, backups = self._due(), self._portal.backups
        # A score is shown only once its predictions are in the storage, so a restart can make it again.
        if not run_ids or (backups and not self._is_backed_up(backups)):
            return False
        return sum(map(self._score, takewhile(lambda _: not self.stop.is_set(), run_ids))) > 0

    def _is_backed_up(self, backups: BackupSchedule) -> bool:
        saved = backups.request(urgent=False)
        while not self.stop.is_set() and wait([saved], timeout=0.5).not_done:
            pass
        return saved.done() and not saved.exception()

    def _score(self, run_id: int) -> bool:
        """False if the run has to wait, since a correction was applied meanwhile."""
        portal, challenge, started = self._portal, self._portal.challenge, time.monotonic()
        try:
            if not take_repo_file(portal, run_id):
                return True
            with portal.database.reading() as session:
                editions = _live_editions(challenge, session, run := session.get_one(Run, run_id))
            if not _are_of(challenge, editions):
                return False
            found = self._assess(challenge, run, editions)
            if challenge.config.task(editions[0].task).task_kind.writes_images:
                self._check_for_copies(run_id, editions[0].task)
            warnings = tell_team(portal, self._scorer, run_id, editions[0].task)
        except Unfinished:
            # The other runs get their turns, and then this one goes on.
            keep_verdicts(portal)
            return True
        except Exception as error:
            if self.stop.is_set():
                return False
            failure, is_unforeseen = _failure_from(error, run_id), not isinstance(error, Failed)
        else:
            self._store(run_id, editions, found, warnings, round(time.monotonic() - started, 3))
            return True
        with portal.database.transaction() as session:
            if (run := session.get_one(Run, run_id)).state != State.SCORING:
                return True
            is_persistent = run.retries.get(Reason.PLATFORM_ERROR, 0) >= _TRIES_BEFORE_HOLDING
            if is_unforeseen and is_persistent and failure.reason == Reason.PLATFORM_ERROR:
                # Held for the organizers. After the deadline, failing it would cost the team its place.
                failure = Failure(reason=Reason.METRIC_FAILED, detail=failure.detail)
            fail_or_retry(portal, run, failure)
        return True

    def _check_for_copies(self, run_id: int, task: int) -> None:
        """The images that Admin shows are kept apart, since the output may leave the disk."""
        files = self._portal.files
        with files.at_hand(output_key(run_id)) as output:
            pairs, generated = self._scorer.call(find_neighbours, task, output), Generated(output)
            for rank, pair in enumerate(shown_neighbours(pairs)):
                (image := generated.open(pair.image)).thumbnail(_SHOWN_SIZE)
                files.put(neighbour_key(run_id, rank), bare_png(image))
        files.put(neighbours_key(run_id), NEIGHBOURS.dump_json(pairs))

    def _store(
        self,
        run_id: int,
        editions: list[Edition],
        found: list[Assessment | Unscored],
        warnings: list[str],
        seconds: float,
    ) -> None:
        portal = self._portal
        with portal.database.transaction() as session:
            run = session.get_one(Run, run_id)
            live = [edition.id for edition in _live_editions(portal.challenge, session, run)]
            if run.state != State.SCORING or live != [edition.id for edition in editions]:
                return
            if not isinstance(found[0], Unscored):
                for edition, one in zip(editions, found, strict=True):
                    store_score(session, edition, run.id, one)
                advance(run, Event.SCORE)
                task = portal.challenge.config.task(run.submission.task)
                settle_choice(portal, session, run.submission, task)
                run.flags = list(dict.fromkeys([*run.flags, *found[0].flags]))
                run.warnings = list(dict.fromkeys([*run.warnings, *warnings]))
                run.finished_at = portal.now()
                run.predictions_checksum = (
                    None if run.purpose == Purpose.PRIVATE else found[0].predictions_checksum
                )
                run.record = run.record | {"seconds": run.record.get("seconds", {}) | {Stage.SCORE: seconds}}
                portal.database.after_commit(portal.results_changed.send)
            elif run.submission.source == Origin.REPO:
                advance(run, Event.OUTDATE)
                portal.database.after_commit(portal.run_queued.send)
            else:
                why = "The split was replaced after this run began."
                fail_or_retry(portal, run, Failure(reason=Reason.PLATFORM_ERROR, detail=why))

    def _rescore_next(self) -> bool:
        """Some of the runs that an edition lacks. A new submission does not wait for them."""
        portal = self._portal
        with portal.database.reading() as session:
            if portal.now() < self._rescores_from or not (lacking := self._next_lacking(session)):
                return False
            edition, runs = lacking
            is_draft = edition.state == EditionState.DRAFT
            challenge = proposed_challenge(portal, session, edition.task) if is_draft else portal.challenge
        if not _are_of(challenge, [edition]):
            return False
        for run in runs:
            try:
                (found,) = self._assess(challenge, run, [edition])
            except Unfinished:
                return True
            except Exception as error:
                if self.stop.is_set():
                    return False
                failure = _failure_from(error, run.id)
                if failure.fault == "platform":
                    self._put_off_rescoring(edition.task, run, failure)
                    return True
                found = Unscored(failure.message)
            with portal.database.transaction() as session:
                if not (now := session.get(Edition, edition.id)) or now.state == EditionState.PAST:
                    break
                store_score(session, edition, run.id, found)
            portal.rescoring_problems.get(edition.task, {}).pop(run.submission_id, None)
            if now.state == EditionState.SHOWN:
                portal.results_changed.send()
            if self.stop.is_set() or self._due():
                break
        return True

    def _put_off_rescoring(self, task: int, run: Run, failure: Failure) -> None:
        """A fault of ours is never stored as the run's: that would take it off the board."""
        portal, retry_seconds = self._portal, self._portal.settings.retry_seconds
        portal.rescoring_problems.setdefault(task, {})[run.submission_id] = failure.detail
        if failure.reason in _OUTAGES:
            self._rescores_from = portal.now() + _OUTAGES[failure.reason] * retry_seconds
        else:
            self._put_off[run.id] = portal.now() + _RUN_WAIT * retry_seconds

    def _next_lacking(self, session: Session) -> tuple[Edition, list[Run]] | None:
        challenge, now = self._portal.challenge, self._portal.now()
        places = [place for task in self._tasks for place in challenge.stored(task)]
        self._put_off = {run: until for run, until in self._put_off.items() if now < until}
        unfinished = Edition.state != EditionState.PAST, Edition.id.not_in(self._caught_up)
        for edition in session.scalars(select(Edition).where(*unfinished)).all():
            is_live = edition == find_edition(session, edition.place, LIVE)
            if edition.place in places and (is_live or edition == find_edition(session, edition.place, NEXT)):
                is_lacking = lacks_score_on(edition) | lacks_reliance_on(edition)
                lacking = runs_for(challenge, edition).where(is_lacking, Run.id.not_in(self._put_off))
                if runs := list(session.scalars(select(Run).where(Run.id.in_(lacking.limit(_BATCH))))):
                    return edition, runs
            if edition.state != EditionState.DRAFT and not self._put_off:
                self._caught_up.add(edition.id)
        return None

    def _assess(self, challenge: Challenge, run: Run, editions: list[Edition]) -> list[Assessment | Unscored]:
        places, corrections = [one.place for one in editions], challenge.corrections.get(editions[0].task, ())
        desk = desk_of(self._portal, editions[0].task)
        with stored_output(self._portal, run) as output:
            found = self._scorer.call(assess, places, output, corrections, desk)
        keep_verdicts(self._portal)
        for edition in (edition for edition in editions if edition.place in found):
            self._portal.files.put(statistics_key(run.id, edition.tag), found[edition.place].statistics)
        return [
            found.get(place) or Unscored(NOT_ASKED, challenge.test_set(place).count_unasked(output.asked))
            for place in places
        ]

    @property
    def _scorer(self) -> Scorer:
        return self._slow or self._portal.scorer


def _failure_from(error: Exception, run_id: int) -> Failure:
    if isinstance(error, Failed):
        return error.failure
    _logger.error("Run %d could not be scored.", run_id, exc_info=error)
    return Failure(
        reason=Reason.DISK_FULL if is_disk_full(error) else Reason.PLATFORM_ERROR, detail=repr(error)
    )


def _live_editions(challenge: Challenge, session: Session, run: Run) -> list[Edition]:
    """The one that the run is for comes first."""
    entry = run.submission
    places = [
        one.id
        for one in challenge.test_sets(entry.task, entry.phase)
        if run.purpose in (one.id.split, Purpose.BOTH)
    ]
    if not (editions := [found for place in places if (found := find_edition(session, place, LIVE))]):
        raise Failed(Reason.PLATFORM_ERROR, "The split has been removed.")
    return editions


def _are_of(challenge: Challenge, editions: list[Edition]) -> bool:
    return all(challenge.test_set(one.place).fingerprint == one.fingerprint for one in editions)
