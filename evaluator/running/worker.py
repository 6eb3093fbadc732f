"""Takes jobs from a queue while a place has free slots, and keeps their leases alive."""

import logging
import threading
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from evaluator.errors import Failure
from evaluator.running.job import Lease, Progress, Queue, Stage
from evaluator.running.places.base import Place
from evaluator.running.report import Report
from evaluator.running.stages import Executor, run_job

_HEARTBEAT_SECONDS = 1.0
# The renewal has told the time, and trajectories come with the end of their stage.
_NOT_IN_A_HEARTBEAT = {"script_seconds": 0, "trajectory": b"", "hidden_trajectory": b""}
_logger = logging.getLogger(__name__)


class _RunningJob(NamedTuple):
    slots: Sequence[str]
    report: Report
    thread: threading.Thread


class Worker:
    def __init__(self, name: str, queue: Queue, place: Place) -> None:
        self.name, self._queue, self._place = name, queue, place
        self._lock = threading.Lock()
        # By the lease's token.
        self._running: dict[str, _RunningJob] = {}
        self._is_closed = False
        self._problem = ""

    @property
    def is_idle(self) -> bool:
        return not self._running

    def poll(self) -> None:
        """Starts a job in each free slot. Safe to call at any time, from any thread."""
        with self._lock:
            while not self._is_closed and self._start_one():
                pass

    def drain(self) -> None:
        """Takes no further job."""
        with self._lock:
            self._is_closed = True

    def interrupt(self) -> None:
        """Tells the running jobs to end. It takes no lock, so a signal's handler may call it."""
        self._is_closed = True
        for job in self._running.copy().values():
            job.report.stop.set()

    def close(self) -> None:
        """Ends the running jobs, which go back to the queue."""
        self.drain()
        self.interrupt()
        for job in self._running.copy().values():
            job.thread.join(timeout=60)
        self._place.close()

    def _start_one(self) -> bool:
        taken = [slot for job in self._running.values() for slot in job.slots]
        free_slots, status = self._place.offer(taken)
        if status.problem and status.problem != self._problem:
            _logger.warning("No job is taken. %s", status.problem)
        self._problem = status.problem
        # A runner with a problem asks too, since that is how the organizers learn of it.
        if not (free_slots or status.problem):
            return False
        lease = self._queue.lease(self.name, status, only_repos=self._place.only_repos)
        if lease is None:
            return False
        slots = free_slots[: lease.job.limits.gpus if status.gpus else 1]
        report = Report(lease.job, partial(self._on_stage, lease))
        executor = self._place.executor(lease.job, slots, self._queue.inputs, report)
        thread = threading.Thread(target=self._work, args=(lease, executor), daemon=True)
        self._running[lease.token] = _RunningJob(slots, report, thread)
        thread.start()
        return True

    def _on_stage(self, lease: Lease, progress: Progress) -> None:
        self._queue.progress(lease, progress)
        if progress.stage == Stage.RUN and lease.job.is_sharded:
            # The rehearsal has passed, so the run's other shards can be had now.
            threading.Thread(target=self.poll, daemon=True).start()

    def _work(self, lease: Lease, executor: Executor) -> None:
        _logger.info("Run %d: %s at %s.", lease.run, lease.job.repo_id, lease.job.commit[:7])
        finished = threading.Event()
        threading.Thread(target=self._beat, args=(lease, executor.report, finished), daemon=True).start()
        outcome, output = run_job(executor)
        try:
            # The heart goes on beating, since an upload can outlast the lease.
            self._queue.complete(lease, outcome, output)
            _logger.info("Run %d: %s", lease.run, _summary(outcome.failure))
        except Exception:
            _logger.exception("Run %d could not be reported. It runs again when its lease ends.", lease.run)
        finally:
            finished.set()
        try:
            self._place.after_job(outcome.failure)
        finally:
            with self._lock:
                del self._running[lease.token]
        self.poll()
        if self.is_idle and not self._is_closed:
            self._place.when_idle()

    def _beat(self, lease: Lease, report: Report, finished: threading.Event) -> None:
        reported = None
        while not finished.wait(min(_HEARTBEAT_SECONDS, lease.seconds / 3)):
            try:
                if not self._queue.renew(lease, report.script_seconds):
                    report.stop.set()
                    continue
                # Only a changed log is worth a report.
                progress = report.progress().model_copy(update=_NOT_IN_A_HEARTBEAT)
                if progress != reported:
                    self._queue.progress(lease, progress)
                    reported = progress
            except Exception:
                _logger.exception("A heartbeat of run %d failed.", lease.run)


def _summary(failure: Failure | None) -> str:
    if failure is None:
        return "done."
    return failure.message if failure.holds_runner else f"{failure.reason}."
