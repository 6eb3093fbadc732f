"""Turns stored outputs into scores. It works from the database alone, so a restart loses nothing."""

import logging
import threading
import time
from concurrent.futures import wait
from itertools import takewhile

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.folder import Challenge
from evaluator.errors import Failed, Failure, Reason, is_disk_full
from evaluator.media.pixels import bare_png
from evaluator.reading.model import Unfinished
from evaluator.running.job import Stage
from evaluator.scoring.assessment import Assessment, assess
from evaluator.scoring.copy_check import NEIGHBOURS, copy_checked_tasks, find_neighbours, shown_neighbours
from evaluator.scoring.generated import Generated
from evaluator.scoring.process import Scorer
from portal.backup.schedule import BackupSchedule
from portal.context import Portal
from portal.entrants import entrant_of
from portal.runs.outputs import join_outputs, stored_output
from portal.runs.retrying import OUTAGES
from portal.runs.steps import fail, fail_or_retry, finish, is_due, new_step, plan_shards
from portal.runs.summary import current_step
from portal.scoring.cards import store_card
from portal.scoring.corrections import proposed_challenge
from portal.scoring.editions import Unscored, lacks_score_on, runs_for, store_score
from portal.scoring.folders import folders_of, keep_verdicts
from portal.scoring.mistakes import store_review
from portal.scoring.readings import tell_team
from portal.store.editions import LIVE, NEXT, find_edition
from portal.store.files import neighbour_key, neighbours_key, output_key, statistics_key
from portal.store.tables import (
    NOT_ASKED,
    Edition,
    EditionState,
    Purpose,
    Run,
    State,
    Step,
    StepKind,
    StepState,
    Submission,
)
from portal.submissions.choices import settle_choice
from portal.submissions.uploads import take_repo_file

_BATCH = 200
_SHOWN_SIZE = 512, 512
_logger = logging.getLogger(__name__)


class ScoringLoop:
    """Takes the scoring steps. Each task with slow metrics has a loop and a process of its own."""

    def __init__(self, portal: Portal, *, slow: Scorer | None = None, task: int | None = None) -> None:
        self._portal, self._slow = portal, slow
        tasks = portal.challenge.ready_tasks
        slow_tasks = [own.number for own in tasks if own.is_slow_to_score and task in (None, own.number)]
        if slow:
            self._is_mine, self._tasks = Submission.task.in_(slow_tasks), slow_tasks
        else:
            self._is_mine = Submission.task.not_in(slow_tasks)
            self._tasks = [own.number for own in tasks if own.number not in slow_tasks]
        # New runs are scored on these editions anyway, so they need not be searched again.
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
        waiting = select(Run.id).join_from(Step, Run).join(Submission).where(self._is_mine)
        waiting = waiting.where(Step.kind == StepKind.SCORE, is_due(self._portal))
        with self._portal.database.reading() as session:
            return list(session.scalars(waiting.order_by(Run.id)))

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
            join_outputs(portal, self._scorer, run_id)
            if not take_repo_file(portal, run_id):
                return True
            with portal.database.reading() as session:
                run = session.get_one(Run, run_id)
                editions = _live_editions(challenge, session, run)
            if not editions:
                self._fail(run_id, "The split has been removed.")
                return True
            if not _are_of(challenge, editions):
                return False
            found = self._assess(challenge, run, editions)
            if challenge.config.task(editions[0].task) in copy_checked_tasks(challenge):
                self._check_for_copies(run_id, editions[0].task)
            warnings = tell_team(portal, self._scorer, run_id, editions[0].task)
            store_review(portal, self._scorer, run_id, editions[0].task)
        except Unfinished:
            # The other runs get their turns, and then this one goes on.
            keep_verdicts(portal)
            return True
        except Exception as error:
            if self.stop.is_set():
                return False
            failure = _failure_from(error, run_id)
        else:
            self._store(run_id, editions, found, warnings, round(time.monotonic() - started, 3))
            return True
        with portal.database.transaction() as session:
            run = session.get_one(Run, run_id)
            if run.state == State.SCORING:
                fail_or_retry(portal, current_step(run), failure)
        return True

    def _fail(self, run_id: int, why: str) -> None:
        """For a fault that no further try could mend."""
        with self._portal.database.transaction() as session:
            run = session.get_one(Run, run_id)
            if run.state == State.SCORING:
                fail(self._portal, run, Failure(reason=Reason.PLATFORM_ERROR, detail=why))

    def _check_for_copies(self, run_id: int, task: int) -> None:
        """The images that Admin shows are kept apart, since the output may leave the disk."""
        files = self._portal.files
        with files.at_hand(output_key(run_id)) as output:
            pairs, generated = self._scorer.call(find_neighbours, task, output), Generated(output)
            for rank, pair in enumerate(shown_neighbours(pairs)):
                image = generated.open(pair.image)
                image.thumbnail(_SHOWN_SIZE)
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
                for edition, result in zip(editions, found, strict=True):
                    store_score(session, edition, run.id, result)
                step = current_step(run)
                step.record = {"seconds": {Stage.SCORE: seconds}}
                finish(portal, step)
                task = portal.challenge.config.task(run.submission.task)
                settle_choice(portal, session, run.submission, task)
                run.flags = list(dict.fromkeys([*run.flags, *found[0].flags]))
                run.warnings = list(dict.fromkeys([*run.warnings, *warnings]))
                run.predictions_checksum = (
                    None if run.purpose == Purpose.PRIVATE else found[0].predictions_checksum
                )
                portal.database.after_commit(portal.signals.results_changed.send)
            elif entrant_of(run.submission.source).can_run_again:
                # The rows were replaced while it ran.
                plan_shards(run, [])
                portal.database.after_commit(portal.signals.run_queued.send)
            else:
                why = "The split was replaced after this run began."
                fail(portal, run, Failure(reason=Reason.PLATFORM_ERROR, detail=why))

    def _rescore_next(self) -> bool:
        """Some of the runs that an edition lacks. A new submission does not wait for them."""
        portal = self._portal
        edition, step_ids = self._next_rescorings()
        if edition is None:
            return False
        with portal.database.reading() as session:
            is_draft = edition.state == EditionState.DRAFT
            challenge = proposed_challenge(portal, session, edition.task) if is_draft else portal.challenge
        if not _are_of(challenge, [edition]):
            return False
        for step_id in step_ids:
            if not self._rescore(challenge, edition, step_id) or self.stop.is_set() or self._due():
                break
        return True

    def _rescore(self, challenge: Challenge, edition: Edition, step_id: int) -> bool:
        """False if the edition's other steps should be looked at anew."""
        portal = self._portal
        with portal.database.reading() as session:
            run = session.scalar(select(Run).join(Step).where(Step.id == step_id))
        if run is None:
            return False
        result: Assessment | Unscored | Failure
        try:
            (result,) = self._assess(challenge, run, [edition])
        except Unfinished:
            return False
        except Exception as error:
            if self.stop.is_set():
                return False
            # A fault of ours is never stored as the run's: that would take it off the board.
            failure = _failure_from(error, run.id)
            result = failure if failure.fault == "platform" else Unscored(failure.message)
        with portal.database.transaction() as session:
            step = session.get(Step, step_id)
            state = session.scalar(select(Edition.state).filter_by(id=edition.id))
            if step is None or state == EditionState.PAST:
                return False
            if isinstance(result, Failure):
                fail_or_retry(portal, step, result)
                return False
            store_score(session, edition, run.id, result)
            session.delete(step)
        if state == EditionState.SHOWN:
            portal.signals.results_changed.send()
        return True

    def _next_rescorings(self) -> tuple[Edition | None, list[int]]:
        """An edition, and some of its rescoring steps that are due."""
        portal = self._portal
        for edition in self._editions_in_use():
            if edition.id not in self._caught_up:
                self._plan_rescoring(edition)
            waiting = select(Step.id).filter_by(edition_id=edition.id, state=StepState.WAITING)
            with portal.database.reading() as session:
                # The next run would meet the same outage.
                if session.scalar(waiting.where(Step.reason.in_(OUTAGES), ~is_due(portal)).limit(1)):
                    continue
                due = list(session.scalars(waiting.where(is_due(portal)).order_by(Step.id).limit(_BATCH)))
            if due:
                return edition, due
        return None, []

    def _editions_in_use(self) -> list[Edition]:
        """Of this loop's tasks, those that are scored on now or that applying would show."""
        splits = [split for task in self._tasks for split in self._portal.challenge.stored(task)]
        with self._portal.database.reading() as session:
            editions = [find_edition(session, split, states) for split in splits for states in (LIVE, NEXT)]
        return list(dict.fromkeys(filter(None, editions)))

    def _plan_rescoring(self, edition: Edition) -> None:
        """Gives a step to each run that lacks a score on the edition."""
        portal = self._portal
        planned = select(Step.run_id).filter_by(edition_id=edition.id)
        lacking = runs_for(portal.challenge, edition).where(lacks_score_on(edition), Run.id.not_in(planned))
        with portal.database.transaction() as session:
            if session.get(Edition, edition.id) is None:
                return
            for run_id in session.scalars(lacking).all():
                session.add(
                    new_step(StepKind.RESCORE, StepState.WAITING, run_id=run_id, edition_id=edition.id)
                )
        if edition.state != EditionState.DRAFT:
            self._caught_up.add(edition.id)

    def _assess(self, challenge: Challenge, run: Run, editions: list[Edition]) -> list[Assessment | Unscored]:
        split_ids, corrections = (
            [edition.split_id for edition in editions],
            challenge.corrections.get(editions[0].task, ()),
        )
        folders = folders_of(self._portal, editions[0].task)
        with stored_output(self._portal, run) as output:
            found = self._scorer.call(assess, split_ids, output, corrections, folders)
        keep_verdicts(self._portal)
        for edition in (edition for edition in editions if edition.split_id in found):
            assessment = found[edition.split_id]
            self._portal.files.put(statistics_key(run.id, edition.tag), assessment.statistics)
            if assessment.card:
                store_card(self._portal, run.id, edition, assessment.card, rows=len(output.asked))
        return [
            found.get(split_id)
            or Unscored(NOT_ASKED, challenge.test_set(split_id).count_unasked(output.asked))
            for split_id in split_ids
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
    submission = run.submission
    split_ids = [
        test_set.id
        for test_set in challenge.test_sets(submission.task, submission.phase)
        if run.purpose in (test_set.id.split, Purpose.BOTH)
    ]
    return [edition for split_id in split_ids if (edition := find_edition(session, split_id, LIVE))]


def _are_of(challenge: Challenge, editions: list[Edition]) -> bool:
    return all(
        challenge.test_set(edition.split_id).fingerprint == edition.fingerprint for edition in editions
    )
