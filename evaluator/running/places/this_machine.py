"""The runner's own machine as the place for jobs."""

import logging
import shutil
import threading
import time
from collections.abc import Callable, Collection, Sequence

from evaluator.errors import Failed, Failure, InputError
from evaluator.running.budget import GB, Budget
from evaluator.running.environments.installer import Installer
from evaluator.running.gpu_check import check_gpu
from evaluator.running.gpus import Gpu, find_gpus
from evaluator.running.job import Job, Needs, RunnerStatus
from evaluator.running.local import LocalExecutor
from evaluator.running.log import Log
from evaluator.running.machine import Machine
from evaluator.running.places.base import Offer, Place, numbered_slots
from evaluator.running.report import Report
from evaluator.running.stages import Executor, FindInputs

_TRIM_SECONDS = 60
_CHECK_AGAIN_SECONDS = 600
_CHECKING = "A GPU is being tried with torch, which is downloaded the first time."
_logger = logging.getLogger(__name__)


def try_gpu(machine: Machine, gpu: Gpu, needs: Needs) -> str:
    """Returns the version of torch that computes on it."""
    log, stop = Log(2000), threading.Event()
    installer = Installer(machine.folder, machine.sandbox_for(""), gpu.torch_build, log, stop)
    try:
        torch = installer.torch(needs.base, needs.allowed_hosts)
    except Failed as error:
        raise InputError(f"torch cannot be installed. {error.failure.detail} {log.text()[-500:]}") from None
    return check_gpu(machine.sandbox, machine.folder, gpu, torch, stop)


class ThisMachine(Place):
    """Each GPU is a slot. Without any there are `slots` of them, on the CPU.

    A GPU gets work once it has computed with the torch of `needs`, if those are given.
    """

    def __init__(
        self,
        machine: Machine,
        needs: Needs | None = None,
        *,
        gpus: Callable[[], list[Gpu]] = find_gpus,
        slots: int = 1,
        budget: Budget | None = None,
    ) -> None:
        self._machine, self._needs, self._find_gpus = machine, needs, gpus
        self._slots, self._budget = slots, budget or Budget()
        self.only_repos = list(machine.trusted) if machine.problem else None
        self._gpus: dict[str, Gpu] = {}
        # By GPU: what is wrong with it, if anything, and when it is tried again.
        self._verdicts: dict[str, tuple[str, float]] = {}
        self._next_trim, self._has_worked = 0.0, True

    def offer(self, taken: Collection[str]) -> Offer:
        folder = self._machine.folder
        has_room = self._has_room()
        note = f"{shutil.disk_usage(folder).free / GB:,.1f} GB of its disk are free."
        if not has_room:
            return Offer([], RunnerStatus(problem=f"The disk of {folder} is nearly full.", note=note))
        try:
            self._gpus = {gpu.uuid: gpu for gpu in self._find_gpus()}
        except InputError as error:
            return Offer([], RunnerStatus(problem=str(error), note=note))
        if not self._gpus:
            return Offer(numbered_slots(self._slots, taken), RunnerStatus(note=note, gpu_mb=0))
        problems = {uuid: self._problem_of(gpu) for uuid, gpu in self._gpus.items()}
        problem = " ".join(dict.fromkeys(filter(None, problems.values())))
        if all(problems.values()):
            return Offer([], RunnerStatus(problem=problem, note=note))
        usable = [uuid for uuid, gpu in self._gpus.items() if not gpu.busy and not problems[uuid]]
        free = [uuid for uuid in usable if uuid not in taken]
        status = RunnerStatus(
            note=f"{note} {problem}".strip(),
            gpus=len(free) + len(taken),
            free_gpus=len(free),
            gpu_mb=max(gpu.total_mb for gpu in self._gpus.values()) or None,
        )
        return Offer(free, status)

    def executor(self, job: Job, slots: Sequence[str], inputs: FindInputs, report: Report) -> Executor:
        gpus = [self._gpus[slot] for slot in slots if slot in self._gpus]
        return LocalExecutor(job, self._machine, inputs, report, gpus=gpus)

    def after_job(self, failure: Failure | None) -> None:
        self._has_worked = True

    def when_idle(self) -> None:
        # Now, so that the next rehearsal need not wait for it.
        self._machine.page_cache.reset()

    def _problem_of(self, gpu: Gpu) -> str:
        if self._needs is None or self._machine.problem:
            return ""
        problem, again = self._verdicts.get(gpu.uuid, ("", 0))
        if time.monotonic() >= again and not gpu.busy:
            problem = problem or _CHECKING
            self._verdicts[gpu.uuid] = problem, float("inf")
            threading.Thread(target=self._try, args=(gpu, self._needs), daemon=True).start()
        return problem

    def _try(self, gpu: Gpu, needs: Needs) -> None:
        try:
            _logger.info("%s computes on %s.", try_gpu(self._machine, gpu, needs), gpu.name)
            self._verdicts[gpu.uuid] = "", float("inf")
        except Exception as error:
            problem = error.failure.detail if isinstance(error, Failed) else str(error)
            self._verdicts[gpu.uuid] = problem or repr(error), time.monotonic() + _CHECK_AGAIN_SECONDS

    def _has_room(self) -> bool:
        folder, budget = self._machine.folder, self._budget
        if (self._has_worked or budget.is_low(folder)) and time.monotonic() >= self._next_trim:
            budget.trim(folder)
            self._next_trim, self._has_worked = time.monotonic() + _TRIM_SECONDS, False
        return not budget.is_low(folder)
