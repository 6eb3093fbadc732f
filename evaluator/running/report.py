"""What is told of a job while it goes through its stages, wherever it runs."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from evaluator.errors import Failed, Failure, Reason, is_disk_full
from evaluator.running.job import Job, Progress, Record, Stage
from evaluator.running.log import Log

OnStage = Callable[[Progress], None]


class Report:
    def __init__(self, job: Job, on_stage: OnStage = lambda progress: None) -> None:
        # Whoever sets it ends the job.
        self.stop = threading.Event()
        self.log = Log(job.limits.log_kb * 1024)
        self.hidden_log = Log(job.limits.log_kb * 1024)
        self.stage = Stage.FETCH
        self.record = Record()
        self.warnings: list[str] = []
        self.sample_replies: tuple[str, ...] = ()
        self.trajectory = self.hidden_trajectory = b""
        self._on_stage = on_stage
        self._stage_started = time.monotonic()
        self._script_started: float | None = None
        self._script_seconds = 0.0

    @property
    def stage_seconds(self) -> float:
        return time.monotonic() - self._stage_started

    @property
    def script_seconds(self) -> float:
        started = self._script_started
        return self._script_seconds if started is None else time.monotonic() - started

    def progress(self) -> Progress:
        return Progress(
            stage=self.stage,
            log=self.log.text(),
            hidden_log=self.hidden_log.text(),
            warnings=tuple(self.warnings),
            record=self.record,
            sample_replies=self.sample_replies,
            script_seconds=self.script_seconds,
            trajectory=self.trajectory,
            hidden_trajectory=self.hidden_trajectory,
        )

    @contextmanager
    def in_stage(self, stage: Stage) -> Iterator[None]:
        if self.stop.is_set():
            raise Failed(Reason.INTERRUPTED)
        self.stage = stage
        self.log.say(f"--- {stage} ---")
        self._on_stage(self.progress())
        self._stage_started = time.monotonic()
        try:
            yield
        finally:
            self.note(seconds=self.record.seconds | {stage: round(self.stage_seconds, 3)})

    def leave_out(self, waited_seconds: float) -> None:
        """A wait for a machine is not the stage's own time."""
        self._stage_started += waited_seconds

    def start_script_clock(self) -> None:
        self._script_started = time.monotonic()

    def set_script_clock(self, seconds: float) -> None:
        self._script_seconds, self._script_started = seconds, None

    def note(self, **facts: object) -> None:
        self.record = self.record.model_copy(update=facts)

    def warn(self, warning: str) -> None:
        self.warnings.append(warning)
        self.log.say(f"Warning: {warning}")


def failure_from(error: Exception) -> Failure:
    if isinstance(error, Failed):
        return error.failure
    if is_disk_full(error):
        return Failure(reason=Reason.DISK_FULL, detail="The runner's disk filled up during the job.")
    logging.getLogger(__name__).error("A job broke.", exc_info=error)
    return Failure(reason=Reason.PLATFORM_ERROR, detail="The runner's log has the cause.")
