"""Turns stored outputs into scores. It works from the database alone, so a restart loses nothing."""

import logging
import threading
import time

from sqlalchemy import delete, or_, select

from evaluator.errors import Failed, Failure, Reason
from evaluator.items import Split
from evaluator.running.job import Stage
from evaluator.scoring.copies import NEIGHBOURS, find_neighbours
from evaluator.scoring.outputs import score_output
from evaluator.scoring.process import Scorer
from evaluator.scoring.scores import Scores
from portal.context import Portal
from portal.store.files import neighbours_key
from portal.store.tables import Run, Score, State, Submission
from portal.submissions.endings import clear_failure, fail_or_retry
from portal.submissions.outputs import stored_output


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
                while not self.stop.is_set() and (run := self._next()):
                    self._score(run)
            finally:
                self._lock.release()

    def _next(self) -> int | None:
        is_due = or_(Run.not_before.is_(None), Run.not_before <= self._portal.now())
        with self._portal.database.reading() as session:
            waiting = select(Run.id).join(Submission).where(Run.state == State.SCORING, is_due, self._is_mine)
            return session.scalar(waiting.order_by(Run.id).limit(1))

    def _score(self, run_id: int) -> None:
        portal, started = self._portal, time.monotonic()
        try:
            with portal.database.reading() as session:
                output = stored_output(portal, session.get_one(Run, run_id))
            scores = (self._images or portal.scorer).call(score_output, output.task, output.keys, output.path)
            if Split.PUBLIC not in scores:
                raise Failed(Reason.PLATFORM_ERROR, "The public split was replaced during this run.")
            if self._images:
                found = self._images.call(find_neighbours, output.task, output.keys, output.path)
                portal.files.put(neighbours_key(run_id), NEIGHBOURS.dump_json(found))
        except Failed as error:
            failure = error.failure
        except Exception as error:
            if self.stop.is_set():
                return
            logging.getLogger(__name__).exception("Run %d could not be scored.", run_id)
            failure = Failure(reason=Reason.PLATFORM_ERROR, detail=repr(error))
        else:
            self._store(run_id, scores, round(time.monotonic() - started, 3))
            return
        with portal.database.transaction() as session:
            fail_or_retry(portal, session.get_one(Run, run_id), failure, retry_as=State.SCORING)

    def _store(self, run_id: int, scores: dict[Split, Scores], seconds: float) -> None:
        portal = self._portal
        with portal.database.transaction() as session:
            run = session.get_one(Run, run_id)
            session.execute(delete(Score).where(Score.submission_id == run.submission_id))
            for split, result in scores.items():
                session.add_all(
                    Score(
                        submission_id=run.submission_id,
                        run_id=run.id,
                        split=split,
                        metric=metric,
                        value=value,
                        by_group=result.of_groups(metric),
                        references_checksum=portal.challenge.checksum(run.submission.task, split),
                    )
                    for metric, value in result.scores.items()
                )
            clear_failure(run)
            run.state, run.finished_at = State.SCORED, portal.now()
            run.record = run.record | {"seconds": run.record.get("seconds", {}) | {Stage.SCORE: seconds}}
