"""What is told of a job while it goes through its stages, wherever it runs."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from evaluator.errors import Failed, Failure, Reason, is_disk_full
from evaluator.hub import Hub
from evaluator.kinds import script_name
from evaluator.kinds.base import Collected
from evaluator.limits import MB
from evaluator.repos import Repo, check_submittable
from evaluator.running.job import Job, Outcome, Progress, Record, Stage
from evaluator.running.log import Log

OnStage = Callable[[Progress], None]


class Stages(ABC):
    def __init__(self, job: Job, on_stage: OnStage, *, device: str) -> None:
        self.stop = threading.Event()
        self._job, self._on_stage = job, on_stage
        self._log, self._hidden_log = Log(job.limits.log_kb * 1024), Log(job.limits.log_kb * 1024)
        self._stage, self._started = Stage.FETCH, time.monotonic()
        self._warnings: list[str] = []
        self._record = Record(device=device)
        self._sample_replies: tuple[str, ...] = ()

    @abstractmethod
    def _run_stages(self) -> Collected: ...

    def progress(self) -> Progress:
        return Progress(
            stage=self._stage,
            log=self._log.text(),
            hidden_log=self._hidden_log.text(),
            warnings=tuple(self._warnings),
            record=self._record,
        )

    def run(self) -> tuple[Outcome, Collected | None]:
        try:
            output = self._run_stages()
        except Failed as error:
            failure = error.failure
        except Exception as error:
            if is_disk_full(error):
                failure = Failure(
                    reason=Reason.DISK_FULL, detail="The runner's disk filled up during the job."
                )
            else:
                logging.getLogger(__name__).exception("A job broke in the stage %s.", self._stage)
                failure = Failure(reason=Reason.PLATFORM_ERROR, detail="The runner's log has the cause.")
        else:
            progress = self.progress().model_copy(update={"sample_replies": self._sample_replies})
            return Outcome(progress=progress), output
        # What the Hub says of the organizers' account is not for teams.
        is_hidden = self._stage == Stage.RUN or failure.holds_runner
        (self._hidden_log if is_hidden else self._log).say(failure.message)
        return Outcome(progress=self.progress(), failure=failure), None

    @contextmanager
    def _timed(self, stage: Stage) -> Iterator[None]:
        if self.stop.is_set():
            raise Failed(Reason.INTERRUPTED)
        self._stage = stage
        self._log.say(f"--- {stage} ---")
        self._on_stage(self.progress())
        self._started = time.monotonic()
        try:
            yield
        finally:
            self._note(seconds=self._record.seconds | {stage: round(time.monotonic() - self._started, 3)})

    def _describe(self, hub: Hub) -> Repo:
        job = self._job
        repo = hub.describe(job.repo_id, job.commit)
        check_submittable(
            repo, script=script_name(job.task), most_bytes=job.limits.repo_mb * MB, instead=job.answers_file
        )
        self._log.say(f"{job.repo_id} at {job.commit}: {len(repo.files):,} files")
        return repo

    def _note(self, **facts: object) -> None:
        self._record = self._record.model_copy(update=facts)

    def _warn(self, warning: str) -> None:
        self._warnings.append(warning)
        self._log.say(f"Warning: {warning}")


@contextmanager
def shared_model_failures(repo_id: str) -> Iterator[None]:
    try:
        yield
    except Failed as error:
        if error.failure.fault == "platform":
            raise
        raise Failed(
            Reason.PLATFORM_ERROR, f"The runner's token cannot read the shared model {repo_id}."
        ) from error
