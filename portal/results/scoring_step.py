"""Turns stored outputs into scores. It works from the database alone, so a restart loses nothing."""

import json
import logging
import threading
import time

from sqlalchemy import delete, or_, select

from evaluator.errors import Failed, Failure, Reason
from evaluator.items import Split
from evaluator.running.job import Stage
from evaluator.scoring.outputs import score_output
from evaluator.scoring.scores import Scores
from portal.context import Portal
from portal.store.files import index_key, output_key
from portal.store.tables import Run, Score, State
from portal.submissions.endings import clear_failure, fail_or_retry


class ScoringStep:
    def __init__(self, portal: Portal) -> None:
        self._portal = portal
        self._lock = threading.Lock()

    def score_waiting(self) -> None:
        with self._lock:
            while waiting := self._next():
                self._score(*waiting)

    def _next(self) -> tuple[int, int, str] | None:
        is_due = or_(Run.not_before.is_(None), Run.not_before <= self._portal.now())
        with self._portal.database.reading() as session:
            run = session.scalar(
                select(Run).where(Run.state == State.SCORING, is_due).order_by(Run.id).limit(1)
            )
            return (run.id, run.submission.task, str(run.inputs_checksum)) if run else None

    def _score(self, run_id: int, task: int, checksum: str) -> None:
        portal, started = self._portal, time.monotonic()
        try:
            keys = json.loads(portal.files.get(index_key(checksum)))
            scores = portal.scorer.call(score_output, task, keys, portal.files.get(output_key(run_id)))
            if Split.PUBLIC not in scores:
                raise Failed(Reason.PLATFORM_ERROR, "The public split was replaced during this run.")
        except Failed as error:
            failure = error.failure
        except Exception as error:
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
