"""Turns stored outputs into scores. It works from the database alone, so a restart loses nothing."""

import logging
import threading
import time
from concurrent.futures import wait
from itertools import takewhile

from sqlalchemy import select

from evaluator.challenge.folder import Corrections
from evaluator.errors import Failed, Failure, Reason
from evaluator.items import Split
from evaluator.running.job import Stage
from evaluator.scoring.assessment import Assessment, assess
from evaluator.scoring.copy_check import NEIGHBOURS, find_neighbours
from evaluator.scoring.process import Scorer
from portal.backup.schedule import BackupSchedule
from portal.context import Portal
from portal.scoring.rescoring import include_new_scores, proposed_corrections
from portal.scoring.scores import as_results, store_results
from portal.store.files import neighbours_key, statistics_key
from portal.store.tables import Rescore, Run, State, Submission
from portal.submissions.outputs import StoredOutput, stored_output
from portal.submissions.states import clear_failure, fail_or_retry, is_due

_logger = logging.getLogger(__name__)


class ScoringStep:
    """Images have a step and a process of their own, so that they never hold up a text's score."""

    def __init__(self, portal: Portal, *, images: Scorer | None = None) -> None:
        self._portal, self._images = portal, images
        of_images = Submission.task.in_([t.number for t in portal.challenge.config.tasks if t.is_generation])
        self._is_mine = of_images if images else ~of_images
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

    def _score_due(self) -> bool:
        portal = self._portal
        waiting = (
            select(Run.id).join(Submission).where(Run.state == State.SCORING, is_due(portal), self._is_mine)
        )
        with portal.database.reading() as session:
            run_ids = session.scalars(waiting.order_by(Run.id)).all()
        # A score is shown only once its predictions are in the storage, so a restart can make it again.
        if not run_ids or (portal.backups and not self._is_copied(portal.backups)):
            return False
        for run_id in takewhile(lambda _: not self.stop.is_set(), run_ids):
            self._score(run_id)
        return True

    def _is_copied(self, backups: BackupSchedule) -> bool:
        copied = backups.request(urgent=False)
        while not self.stop.is_set() and wait([copied], timeout=0.5).not_done:
            pass
        return copied.done() and not copied.exception()

    def _score(self, run_id: int) -> None:
        portal, started = self._portal, time.monotonic()
        try:
            with portal.database.reading() as session:
                output = stored_output(portal, session.get_one(Run, run_id))
            found = self._assess(output, portal.challenge.corrections.get(output.task, {}))
            if self._images:
                pairs = self._images.call(find_neighbours, output.task, output.keys, output.path)
                portal.files.put(neighbours_key(run_id), NEIGHBOURS.dump_json(pairs))
        except Failed as error:
            failure = error.failure
        except Exception as error:
            if self.stop.is_set():
                return
            _logger.exception("Run %d could not be scored.", run_id)
            failure = Failure(reason=Reason.PLATFORM_ERROR, detail=repr(error))
        else:
            self._store(output, found, round(time.monotonic() - started, 3))
            return
        with portal.database.transaction() as session:
            if (run := session.get_one(Run, run_id)).state == State.SCORING:
                fail_or_retry(portal, run, failure, retry_as=State.SCORING)

    def _rescore_next(self) -> bool:
        portal = self._portal
        waiting = select(Rescore, Run).join(Run).join(Submission).where(~Rescore.is_done, self._is_mine)
        with portal.database.reading() as session:
            if not (found := session.execute(waiting.limit(1)).first()):
                return False
            rescore, output = found[0].id, stored_output(portal, found[1])
            corrections = proposed_corrections(session, output.task)
        try:
            results = as_results(self._assess(output, corrections))
        except Exception as error:
            if self.stop.is_set():
                return False
            _logger.warning("Run %d cannot be scored again: %s", output.run, error)
            results = {}
        with portal.database.transaction() as session:
            if row := session.get(Rescore, rescore):
                row.results, row.is_done = results, True
        return True

    def _assess(self, output: StoredOutput, corrections: Corrections) -> dict[Split, Assessment]:
        scorer = self._images or self._portal.scorer
        found = scorer.call(assess, output.task, output.keys, output.path, corrections)
        if Split.PUBLIC not in found:
            raise Failed(Reason.PLATFORM_ERROR, "The public split was replaced after this run began.")
        for one in found.values():
            self._portal.files.put(statistics_key(output.run, one.references_checksum), one.statistics)
        return found

    def _store(self, output: StoredOutput, found: dict[Split, Assessment], seconds: float) -> None:
        portal = self._portal
        with portal.database.transaction() as session:
            run = session.get_one(Run, output.run)
            # If a reference was corrected meanwhile, the run waits to be scored once more.
            if run.state != State.SCORING or any(
                one.references_checksum != portal.challenge.checksum(output.task, split)
                for split, one in found.items()
            ):
                return
            store_results(session, run, as_results(found))
            include_new_scores(session, output.task)
            clear_failure(run)
            run.state, run.finished_at = State.SCORED, portal.now()
            run.predictions_checksum = found[Split.PUBLIC].predictions_checksum
            run.record = run.record | {"seconds": run.record.get("seconds", {}) | {Stage.SCORE: seconds}}
        portal.results_changed.send()
