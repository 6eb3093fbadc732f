"""Takes jobs from a queue, one for each free slot, and keeps their leases alive."""

import logging
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from evaluator.errors import Failure
from evaluator.running.job import Job, Lease, Queue, RunnerStatus
from evaluator.running.stages import OnStage, Stages

_REPORT_SECONDS = 1.0
_logger = logging.getLogger(__name__)


class Place(Protocol):
    """Where jobs run."""

    # Where no outside code may run, the repos that may.
    only_repos: Sequence[str] | None

    def survey(self, busy: int) -> tuple[list[str], RunnerStatus]:
        """The slots that can take a job. `busy` jobs are at work."""

    def execution(self, slot: str, job: Job, inputs: Callable[[str], Path], on_stage: OnStage) -> Stages: ...

    def after_job(self, failure: Failure | None) -> None: ...


class Worker:
    def __init__(self, name: str, queue: Queue, place: Place) -> None:
        self.name, self._queue, self._place = name, queue, place
        self._lock = threading.Lock()
        self._running: dict[str, tuple[Stages, threading.Thread]] = {}
        self._closed, self._problem = False, ""

    @property
    def is_idle(self) -> bool:
        return not self._running

    def poll(self) -> None:
        """Start a job in each free slot. Safe to call at any time, from any thread."""
        with self._lock:
            while not self._closed and self._start_one():
                pass

    def _start_one(self) -> bool:
        place = self._place
        slots, status = place.survey(len(self._running))
        if status.problem and status.problem != self._problem:
            _logger.warning("No job is taken. %s", status.problem)
        self._problem, free = status.problem, [slot for slot in slots if slot not in self._running]
        # One with a problem asks too, since that is how the organizers learn of it.
        if not (free or status.problem):
            return False
        if not (lease := self._queue.lease(self.name, status, only_repos=place.only_repos)):
            return False
        execution = place.execution(
            free[0], lease.job, self._queue.inputs, partial(self._queue.progress, lease)
        )
        thread = threading.Thread(target=self._work, args=(free[0], lease, execution), daemon=True)
        self._running[free[0]] = execution, thread
        thread.start()
        return True

    def drain(self) -> None:
        """Take no further job."""
        with self._lock:
            self._closed = True

    def close(self) -> None:
        """End the running jobs, which go back to the queue."""
        self.drain()
        running = list(self._running.copy().values())
        for execution, _ in running:
            execution.stop.set()
        for _, thread in running:
            thread.join(timeout=60)

    def _work(self, slot: str, lease: Lease, execution: Stages) -> None:
        _logger.info("Run %d: %s at %s.", lease.run, lease.job.repo_id, lease.job.commit[:7])
        finished = threading.Event()
        threading.Thread(target=self._beat, args=(lease, execution, finished), daemon=True).start()
        outcome, output = execution.run()
        try:
            # The heart goes on beating, since an upload can outlast the lease.
            self._queue.complete(lease, outcome, output)
            failure = outcome.failure
            said = (
                "done." if not failure else failure.message if failure.holds_runner else f"{failure.reason}."
            )
            _logger.info("Run %d: %s", lease.run, said)
        except Exception:
            _logger.exception("Run %d could not be reported. It runs again when its lease ends.", lease.run)
        finally:
            finished.set()
        try:
            self._place.after_job(outcome.failure)
        finally:
            with self._lock:
                del self._running[slot]
        self.poll()

    def _beat(self, lease: Lease, execution: Stages, finished: threading.Event) -> None:
        reported = None
        while not finished.wait(min(_REPORT_SECONDS, lease.seconds / 3)):
            try:
                if not self._queue.renew(lease):
                    execution.stop.set()
                elif (progress := execution.progress()) != reported:
                    self._queue.progress(lease, progress)
                    reported = progress
            except Exception:
                _logger.exception("A heartbeat of run %d failed.", lease.run)
