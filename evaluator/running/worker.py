"""Takes jobs from a queue, one for each free slot, and keeps their leases alive."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from evaluator.running.budget import Budget
from evaluator.running.execution import Execution
from evaluator.running.gpus import Gpu, find_gpus
from evaluator.running.job import Lease, Queue
from evaluator.running.places.machine import Machine

_REPORT_SECONDS = 1.0
_TRIM_SECONDS = 60
_logger = logging.getLogger(__name__)


class Worker:
    """Each GPU is a slot. Without any there are `slots` of them, on the CPU or for a cluster."""

    def __init__(
        self,
        name: str,
        queue: Queue,
        machine: Machine,
        *,
        gpus: Callable[[], list[Gpu]] = find_gpus,
        slots: int = 1,
        budget: Budget | None = None,
    ) -> None:
        self.name = name
        self._queue, self._machine, self._gpus = queue, machine, gpus
        self._slots, self._budget = slots, budget or Budget()
        self._lock = threading.Lock()
        self._running: dict[str, tuple[Execution, threading.Thread]] = {}
        self._closed = False
        self._next_trim, self._has_worked = 0.0, True

    @property
    def is_idle(self) -> bool:
        return not self._running

    def poll(self) -> None:
        """Start a job in each free slot. Safe to call at any time, from any thread."""
        only_repos = list(self._machine.trusted) if self._machine.problem else None
        with self._lock:
            if self._closed or not self._has_room():
                return
            free: dict[str, Gpu | None] = dict.fromkeys(map(str, range(self._slots)))
            if gpus := self._gpus():
                free = {gpu.uuid: gpu for gpu in gpus if not gpu.busy}
            for slot in [slot for slot in free if slot not in self._running]:
                if not (lease := self._queue.lease(self.name, only_repos=only_repos)):
                    return
                execution = Execution(
                    self._machine,
                    lease.job,
                    inputs=self._queue.inputs,
                    gpu=free[slot],
                    on_stage=partial(self._queue.progress, lease),
                )
                thread = threading.Thread(target=self._work, args=(slot, lease, execution), daemon=True)
                self._running[slot] = execution, thread
                thread.start()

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

    def _has_room(self) -> bool:
        folder, budget = self._machine.folder, self._budget
        if (self._has_worked or budget.is_low(folder)) and time.monotonic() >= self._next_trim:
            budget.trim(folder)
            self._next_trim, self._has_worked = time.monotonic() + _TRIM_SECONDS, False
            if budget.is_low(folder):
                _logger.warning("The disk of %s is nearly full, so no job is taken. Free some space.", folder)
        return not budget.is_low(folder)

    def _work(self, slot: str, lease: Lease, execution: Execution) -> None:
        _logger.info("Run %d: %s at %s.", lease.run, lease.job.repo_id, lease.job.commit[:7])
        finished = threading.Event()
        threading.Thread(target=self._beat, args=(lease, execution, finished), daemon=True).start()
        try:
            outcome, output = execution.run()
            # The heart goes on beating, since an upload can outlast the lease.
            self._queue.complete(lease, outcome, output)
            _logger.info("Run %d: %s.", lease.run, outcome.failure.reason if outcome.failure else "done")
        except Exception:
            _logger.exception("Run %d could not be reported. It runs again when its lease ends.", lease.run)
        finally:
            finished.set()
            with self._lock:
                self._has_worked = True
                del self._running[slot]
        self.poll()

    def _beat(self, lease: Lease, execution: Execution, finished: threading.Event) -> None:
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
