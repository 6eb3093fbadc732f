"""Runs the jobs of one run on this machine, with no queue."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from queue import SimpleQueue

from evaluator.errors import Failure, InputError, Reason
from evaluator.kinds.base import Collected
from evaluator.running.gpus import Gpu, find_gpus
from evaluator.running.job import Job, Outcome, Progress, Stage, joined_record
from evaluator.running.local import LocalExecutor
from evaluator.running.machine import Machine
from evaluator.running.report import Report
from evaluator.running.stages import run_job

_REPORT_SECONDS = 0.25


def run_jobs(
    machine: Machine, jobs: Sequence[Job], tell: Callable[[Progress], None]
) -> tuple[Outcome, list[Collected]]:
    """Side by side, as far as there are free GPUs. Returns each job's output, or none if any has failed."""
    return _OneOff(machine, jobs).run(tell)


class _OneOff:
    def __init__(self, machine: Machine, jobs: Sequence[Job]) -> None:
        self._machine, self._jobs = machine, jobs
        self._reports = [Report(job) for job in jobs]
        self._free: SimpleQueue[Sequence[Gpu]] = SimpleQueue()
        self._failures: list[Failure] = []

    def run(self, tell: Callable[[Progress], None]) -> tuple[Outcome, list[Collected]]:
        limits = self._jobs[0].limits
        slots = _gpu_slots(limits.gpus)
        for gpus in slots:
            self._free.put(gpus)
        with ThreadPoolExecutor(len(slots)) as pool:
            running = [pool.submit(self._run_job, number) for number in range(len(self._jobs))]
            try:
                while wait(running, timeout=_REPORT_SECONDS).not_done:
                    tell(self._progress())
                    self._check_time()
            finally:
                # On Ctrl-C this ends the sandboxes.
                self._stop()
        self._check_time()
        progress = self._progress()
        tell(progress)
        if self._failures:
            return Outcome(progress=progress, failure=self._failures[0]), []
        return Outcome(progress=progress), [output for job in running if (output := job.result()) is not None]

    def _run_job(self, number: int) -> Collected | None:
        job, report, first = self._jobs[number], self._reports[number], self._reports[0]
        # The first job prepares the machine.
        while number and first.stage != Stage.RUN:
            if report.stop.wait(0.05):
                return None
        gpus = self._free.get()
        outcome, output = run_job(
            LocalExecutor(job, self._machine, self._machine.inputs.joinpath, report, gpus=gpus)
        )
        self._free.put(gpus)
        if outcome.failure:
            self._failures.append(outcome.failure)
        # Without a hidden stage, the output is the whole run's.
        if outcome.failure or report.stage != Stage.RUN:
            self._stop()
        return output

    def _check_time(self) -> None:
        most = self._jobs[0].limits.run_seconds
        scored = [
            report for job, report in zip(self._jobs, self._reports, strict=True) if not job.hidden.is_apart
        ]
        if len(scored) > 1 and sum(report.script_seconds for report in scored) > most:
            self._failures.append(
                Failure(reason=Reason.TIMEOUT, detail=f"All shards together may take {most:,} s.")
            )
            self._stop()

    def _stop(self) -> None:
        for report in self._reports:
            report.stop.set()

    def _progress(self) -> Progress:
        """The hidden logs of the first shards that have ended, and of the next one."""
        hidden_log = ""
        for report in self._reports:
            hidden_log += report.hidden_log.text()
            if Stage.RUN not in report.record.seconds:
                break
        first = self._reports[0].progress()
        shards = [report.record for report in self._reports if Stage.RUN in report.record.seconds]
        return first.model_copy(
            update={"hidden_log": hidden_log, "record": joined_record(first.record, shards)}
        )


def _gpu_slots(gpus_a_job: int) -> list[Sequence[Gpu]]:
    """At least one, even if its GPUs are busy or there are none."""
    gpus = sorted(find_gpus(), key=lambda gpu: gpu.busy)
    if 0 < len(gpus) < gpus_a_job:
        raise InputError(f"The task's limits.gpus is {gpus_a_job}, and this machine has {len(gpus)}.")
    count = max(1, sum(not gpu.busy for gpu in gpus) // gpus_a_job)
    return [gpus[slot * gpus_a_job : (slot + 1) * gpus_a_job] for slot in range(count)]
