"""The runner's own machine as the place for jobs."""

import logging
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from evaluator.errors import Failed, Failure, InputError
from evaluator.running.budget import GB, Budget
from evaluator.running.environments.installer import Installer
from evaluator.running.execution import Execution
from evaluator.running.gpu_check import check_gpu
from evaluator.running.gpus import Gpu, find_gpus
from evaluator.running.job import Job, Needs, RunnerStatus
from evaluator.running.log import Log
from evaluator.running.places.machine import Machine
from evaluator.running.stages import OnStage

_TRIM_SECONDS = 60
_CHECK_AGAIN_SECONDS = 600
_CHECKING = "A GPU is being tried with torch, which is downloaded the first time."
_logger = logging.getLogger(__name__)


def try_gpu(machine: Machine, gpu: Gpu, needs: Needs) -> str:
    """Returns the version of torch that computes on it."""
    log, stop = Log(2000), threading.Event()
    installer = Installer(machine.folder, machine.sandbox_for(""), gpu.torch_backend, log, stop)
    try:
        torch = installer.torch(needs.base_requirements, needs.allowed_hosts)
    except Failed as error:
        raise InputError(f"torch cannot be installed. {error.failure.detail} {log.text()[-500:]}") from None
    return check_gpu(machine.sandbox, machine.folder, gpu, torch, stop)


class ThisMachine:
    """Each GPU is a slot. Without any there are `slots` of them, on the CPU or for a cluster.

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
        self.only_repos: Sequence[str] | None = list(machine.trusted) if machine.problem else None
        self._gpus: dict[str, Gpu] = {}
        # By GPU: what is wrong with it, if anything, and when it is tried again.
        self._verdicts: dict[str, tuple[str, float]] = {}
        self._next_trim, self._has_worked = 0.0, True

    def survey(self, busy: int) -> tuple[list[str], RunnerStatus]:
        machine = self._machine
        has_room = self._has_room()
        note = f"{shutil.disk_usage(machine.folder).free / GB:,.1f} GB of its disk are free."
        if not has_room:
            return [], RunnerStatus(problem=f"The disk of {machine.folder} is nearly full.", note=note)
        try:
            self._gpus = {gpu.uuid: gpu for gpu in self._find_gpus()}
        except InputError as error:
            return [], RunnerStatus(problem=str(error), note=note)
        if not self._gpus:
            note = f"{note} {machine.cluster.note}".strip() if machine.cluster else note
            return list(map(str, range(self._slots))), RunnerStatus(note=note)
        problems = {uuid: self._problem_of(gpu) for uuid, gpu in self._gpus.items()}
        said = " ".join(dict.fromkeys(filter(None, problems.values())))
        free = [uuid for uuid, gpu in self._gpus.items() if not gpu.busy and not problems[uuid]]
        is_stuck = all(problems.values())
        return free, RunnerStatus(problem=said * is_stuck, note=f"{note} {said * (not is_stuck)}".strip())

    def execution(self, slot: str, job: Job, inputs: Callable[[str], Path], on_stage: OnStage) -> Execution:
        return Execution(self._machine, job, inputs=inputs, gpu=self._gpus.get(slot), on_stage=on_stage)

    def after_job(self, failure: Failure | None) -> None:
        self._has_worked = True
        # Now, so that the next job need not wait for it.
        self._machine.page_cache.reset()

    def _problem_of(self, gpu: Gpu) -> str:
        if self._needs is None or self._machine.problem:
            return ""
        problem, again = self._verdicts.get(gpu.uuid, ("", 0))
        if time.monotonic() >= again and not gpu.busy:
            self._verdicts[gpu.uuid] = (problem := problem or _CHECKING), float("inf")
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
