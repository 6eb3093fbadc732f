"""Takes jobs from a queue, one for each free GPU, and keeps their leases alive."""

import logging
import threading
from collections.abc import Callable
from functools import partial

from evaluator.running.execution import Execution
from evaluator.running.gpus import Gpu, find_gpus
from evaluator.running.job import Lease, Queue
from evaluator.running.machine import Machine

_REPORT_SECONDS = 1.0
_CPU = "cpu"
_logger = logging.getLogger(__name__)


class Worker:
    def __init__(
        self, name: str, queue: Queue, machine: Machine, *, gpus: Callable[[], list[Gpu]] = find_gpus
    ) -> None:
        self.name = name
        self._queue, self._machine, self._gpus = queue, machine, gpus
        self._lock = threading.Lock()
        self._running: dict[str, tuple[Execution, threading.Thread]] = {}
        self._closed = False

    def poll(self) -> None:
        """Start a job on each free device. Safe to call at any time, from any thread."""
        only_repos = list(self._machine.trusted) if self._machine.problem else None
        with self._lock:
            gpus = self._gpus()
            free = {gpu.uuid: gpu for gpu in gpus if not gpu.busy} if gpus else {_CPU: None}
            for slot, gpu in free.items():
                if self._closed or slot in self._running:
                    continue
                if not (lease := self._queue.lease(self.name, only_repos=only_repos)):
                    return
                execution = Execution(
                    self._machine,
                    lease.job,
                    inputs=self._queue.inputs,
                    gpu=gpu,
                    on_stage=partial(self._queue.progress, lease),
                )
                thread = threading.Thread(target=self._work, args=(slot, lease, execution), daemon=True)
                self._running[slot] = execution, thread
                thread.start()

    def close(self) -> None:
        """End the running jobs, which go back to the queue."""
        with self._lock:
            self._closed = True
            running = list(self._running.values())
        for execution, _ in running:
            execution.stop.set()
        for _, thread in running:
            thread.join(timeout=15)

    def _work(self, slot: str, lease: Lease, execution: Execution) -> None:
        finished = threading.Event()
        heart = threading.Thread(target=self._beat, args=(lease, execution, finished), daemon=True)
        heart.start()
        try:
            outcome, output = execution.run()
            finished.set()
            heart.join()
            self._queue.complete(lease, outcome, output)
        except Exception:
            _logger.exception("Run %d could not be reported. It runs again when its lease ends.", lease.run)
        finally:
            finished.set()
            with self._lock:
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
