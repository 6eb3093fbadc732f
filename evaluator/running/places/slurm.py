"""Runs a stage's command as a Slurm job, in the same sandbox. The Hub token never leaves the runner."""

import hashlib
import logging
import math
import os
import pickle
import re
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from uuid import uuid4

from evaluator.errors import Failed, Failure, InputError, Reason
from evaluator.hub import Hub
from evaluator.paths import write_whole
from evaluator.running.budget import Budget
from evaluator.running.environments.installer import Torch
from evaluator.running.gpu_check import check_gpu
from evaluator.running.gpus import Gpu, find_gpus
from evaluator.running.job import Job
from evaluator.running.local import LocalExecutor
from evaluator.running.log import Log
from evaluator.running.machine import Machine
from evaluator.running.page_cache import drop
from evaluator.running.places.base import Offer
from evaluator.running.places.this_machine import ThisMachine
from evaluator.running.report import Report
from evaluator.running.sandboxes.command import Command, Ended
from evaluator.running.stages import Executor, FindInputs
from evaluator.running.tools.companion import Companion

_POLL_SECONDS = 0.25
# The controller is shared with a whole lab.
_ASK_SECONDS = 5
# A network file system can be this late in showing another machine's file.
_FILE_DELAY_SECONDS = 60
_SPARE_MINUTES = 5
_TAKEN_AWAY = {"PREEMPTED", "CANCELLED", "NODE_FAIL"}
_OVER = _TAKEN_AWAY | {"COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE", "GONE"}
# Not PartitionNodeLimit: a job asks for one node, so that only means that they are all down for now.
_NEVER_STARTS = re.compile(r"Partition(TimeLimit|Config)|BadConstraints|Invalid\w+|\w+PerJob\w*")
_SHUNNED_SECONDS = 3600
_logger = logging.getLogger(__name__)


class OnSlurm(ThisMachine):
    """This machine fetches and installs, and the cluster's nodes run the scripts."""

    def __init__(
        self, machine: Machine, cluster: "Slurm", *, slots: int, budget: Budget | None = None
    ) -> None:
        super().__init__(machine, gpus=list, slots=slots, budget=budget)
        self._cluster = cluster

    def offer(self, taken: Collection[str]) -> Offer:
        free_slots, status = super().offer(taken)
        return Offer(
            free_slots, status.model_copy(update={"note": f"{status.note} {self._cluster.note}".strip()})
        )

    def executor(self, job: Job, slots: Sequence[str], inputs: FindInputs, report: Report) -> Executor:
        return LocalExecutor(job, self._machine, inputs, report, cluster=self._cluster)


@dataclass
class Slurm:
    # The runner's folder, which the nodes must see at the same path.
    folder: Path
    partition: str | None = None
    gpus: int = 1
    cpus: int = 4
    # By default each stage asks for its own time limit.
    minutes: int | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    is_online: bool = True
    secret_folders: Sequence[Path] = ()

    def __post_init__(self) -> None:
        self.has_gpus, self.torch_backend = self.gpus > 0, ""
        # The nodes that have failed a self-test: until when, and why.
        self._shunned: dict[str, tuple[float, str]] = {}
        self._name = f"medvqa-{hashlib.sha256(bytes(self.folder)).hexdigest()[:8]}"

    @property
    def note(self) -> str:
        return " ".join(
            f"The node {node} is left out for now. {why}" for node, why in self._bad_nodes().items()
        )

    def clear(self) -> None:
        """Ends what an earlier runner left: its leases are lost, and its jobs hold the teams' folders."""
        if not shutil.which("sbatch"):
            raise InputError(
                "sbatch is not installed here. Start the runner on a machine that can submit jobs."
            )
        try:
            import submitit  # noqa: F401
        except ImportError:
            raise InputError("--slurm needs submitit: pip install 'medvqa-portal[slurm]'.") from None
        own = ["--name", self._name, "--user", str(os.getuid())]
        while left := _ask("squeue", "--all", "--noheader", "--format=%i", *own):
            _logger.info("Cancelling the Slurm jobs of an earlier runner: %s", " ".join(left.split()))
            _ask("scancel", *left.split())
            time.sleep(1)
        if left is None:
            raise InputError("Slurm's controller is not answering. Try `squeue` here.")
        shutil.rmtree(self.folder / "slurm", ignore_errors=True)

    def gpus_for(self, command: Command) -> int:
        return max(self.gpus, command.limits.gpus) if self.has_gpus else 0

    def run(
        self,
        command: Command,
        log: Log,
        stop: threading.Event,
        torch: Torch | None = None,
        on_start: Callable[[], None] = lambda: None,
        companion: Companion | None = None,
    ) -> Ended:
        import submitit

        folder, started = self.folder / "slurm" / uuid4().hex, time.monotonic()
        minutes = self.minutes or math.ceil(command.seconds / 60) + _SPARE_MINUTES
        excluded = ",".join(filter(None, [self.options.get("exclude"), *self._bad_nodes()]))
        executor = submitit.SlurmExecutor(folder)
        executor.update_parameters(
            job_name=self._name,
            partition=self.partition,
            gres=f"gpu:{self.gpus_for(command)}" if self.has_gpus else None,
            cpus_per_task=self.cpus,
            # Above our own limit, so that the participant is told of that one.
            mem=f"{command.limits.memory_mb * 5 // 4 + 1000}M",
            time=minutes,
            signal_delay_s=0,
            stderr_to_stdout=True,
            use_srun=False,
            # The portal tries again itself, with fresh folders.
            additional_parameters={"no-requeue": True, **self.options}
            | ({"exclude": excluded} if excluded else {}),
        )
        try:
            try:
                job = executor.submit(_on_node, self, folder, command, torch, companion).job_id
            except Exception as error:
                said = next((line for line in str(error).splitlines()[::-1] if "error" in line), str(error))
                # Each new try would first repeat the rehearsal.
                reason = Reason.PLATFORM_ERROR if "time limit is invalid" in said else Reason.NO_MACHINE
                raise Failed(reason, f"Slurm refused a job: {said[:500]}") from error
            log.say("Waiting for a node of the cluster.")
            result, seconds = _follow(job, folder, log, stop, on_start)
        finally:
            log.elsewhere = ""
            log.write(_text(folder / "log").encode())
            shutil.rmtree(folder, ignore_errors=True)
        if isinstance(result, Ended):
            return replace(result, waited_seconds=time.monotonic() - started - seconds)
        if isinstance(result, _Unfit):
            raise self._learn(result)
        if result.reason == Reason.INTERRUPTED and not stop.is_set() and seconds > 60 * (minutes - 1):
            raise Failed(Reason.PLATFORM_ERROR, f"Slurm's {minutes} minutes are less than the task allows.")
        raise Failed(result.reason, result.detail)

    def _learn(self, unfit: "_Unfit") -> Failed:
        """The job goes back to the queue, and meets either another build of torch or another node."""
        if unfit.wanted_backend is None:
            self._shunned[unfit.node] = time.monotonic() + _SHUNNED_SECONDS, unfit.why
        else:
            self.torch_backend = unfit.wanted_backend
        _logger.warning("The node %s cannot take the job. %s", unfit.node, unfit.why)
        return Failed(Reason.MACHINE_UNFIT, unfit.why)

    def _bad_nodes(self) -> dict[str, str]:
        return {node: why for node, (until, why) in self._shunned.copy().items() if until > time.monotonic()}


@dataclass(frozen=True)
class _Unfit:
    node: str
    why: str
    wanted_backend: str | None = None


def _follow(
    job: str, folder: Path, log: Log, stop: threading.Event, on_start: Callable[[], None]
) -> tuple[Ended | Failure | _Unfit, float]:
    """What the node reported, and for how long it was at work."""
    state, asked, began, over = "", time.monotonic(), math.inf, math.inf
    has_started = False
    while not (folder / "result").exists():
        now = time.monotonic()
        if stop.is_set():
            _ask("scancel", job)
            while _state(job) not in _OVER and time.monotonic() < now + _FILE_DELAY_SECONDS:
                time.sleep(1)
            return Failure(reason=Reason.INTERRUPTED), 0
        if now > asked + _ASK_SECONDS:
            state, asked = _state(job), now
            over = min(over, now) if state in _OVER else math.inf
        if _NEVER_STARTS.fullmatch(state):
            _ask("scancel", job)
            return Failure(reason=Reason.PLATFORM_ERROR, detail=f"Slurm would never start it: {state}."), 0
        if state in _TAKEN_AWAY | {"TIMEOUT"}:
            return Failure(reason=Reason.INTERRUPTED), max(0, now - began)
        if now > over + _FILE_DELAY_SECONDS:
            _logger.error(
                "Slurm job %s ended as %s. %s", job, state, _text(folder / f"{job}_0_log.out")[-2000:]
            )
            return Failure(reason=Reason.RUNNER_LOST, detail=f"Its Slurm job ended as {state}."), 0
        if (folder / "log").exists():
            log.elsewhere, began = _text(folder / "log"), min(began, now)
        if not has_started and (folder / "started").exists():
            has_started = True
            on_start()
        stop.wait(_POLL_SECONDS)
    # Only our own code on the node can write here.
    result: tuple[Ended | Failure | _Unfit, float] = pickle.loads((folder / "result").read_bytes())
    return result


def _on_node(
    cluster: Slurm, folder: Path, command: Command, torch: Torch | None, companion: Companion | None
) -> None:
    started, log = time.monotonic(), Log(command.limits.log_kb * 1024)
    stop, finished = threading.Event(), threading.Event()
    for warning in (signal.SIGTERM, signal.SIGUSR2):
        signal.signal(warning, lambda *_: stop.set())

    def copy_log() -> None:
        while not finished.wait(1):
            write_whole(folder / "log", log.text().encode())

    copier = threading.Thread(target=copy_log, daemon=True)
    copier.start()
    result: Ended | Failure | _Unfit
    try:
        machine = Machine.examine(cluster.folder, Hub(), secret_folders=cluster.secret_folders)
        gpus = find_gpus()[: cluster.gpus_for(command)]
        if unfit := _why_unfit(machine, gpus, cluster.gpus_for(command), torch, stop):
            result = unfit
        else:
            (folder / "started").touch()
            result = _run_here(machine, replace(command, gpus=gpus), companion, log, stop)
    except InputError as error:
        result = _Unfit(_node(), str(error))
    except Failed as error:
        result = Failure(reason=Reason.INTERRUPTED) if stop.is_set() else error.failure
    finished.set()
    copier.join()
    write_whole(folder / "log", log.text().encode())
    write_whole(folder / "result", pickle.dumps((result, time.monotonic() - started)))


def _why_unfit(
    machine: Machine, gpus: Sequence[Gpu], wanted: int, torch: Torch | None, stop: threading.Event
) -> _Unfit | None:
    if machine.problem or len(gpus) < wanted:
        return _Unfit(_node(), machine.problem or f"It shows {len(gpus)} of {wanted} GPUs.")
    for gpu in gpus:
        try:
            if torch:
                check_gpu(machine.sandbox, machine.folder, gpu, torch, stop)
        except Failed as error:
            if error.failure.reason != Reason.MACHINE_UNFIT or not torch:
                raise
            backend = gpu.torch_build.backend
            other = backend if backend != torch.backend else None
            return _Unfit(_node(), error.failure.detail, other)
    return None


def _run_here(
    machine: Machine, command: Command, companion: Companion | None, log: Log, stop: threading.Event
) -> Ended:
    if command.hosts is not None:
        # An earlier hidden run on this node may have left a pattern there.
        tools = companion.own_files if companion else []
        drop([*machine.sandbox.system, *command.readable, *command.writable, *tools])
    if companion:
        ended = companion.run(machine.sandbox, command, log, stop)
    else:
        ended = machine.sandbox.run(command, log, stop)
    # Slurm signals every process, and the script may hear it first. That is no crash of its own.
    if ended.status and stop.wait(1):
        raise Failed(Reason.INTERRUPTED)
    return replace(ended, device=", ".join(gpu.name for gpu in command.gpus) or "CPU")


def _node() -> str:
    return os.environ["SLURMD_NODENAME"]


def _state(job: str) -> str:
    """Or why it is pending. Empty if Slurm does not answer. sacct would need an accounting database."""
    listing = _ask(
        "squeue", "--all", "--noheader", "--states=all", "--format=%i %T %r", "--user", str(os.getuid())
    )
    for number, state, reason, *_ in (line.split() for line in (listing or "").splitlines()):
        if number == job:
            return reason if state == "PENDING" else state
    return "" if listing is None else "GONE"


def _ask(*command: str) -> str | None:
    with suppress(subprocess.SubprocessError):
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    return None


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text("utf-8", errors="replace")
    return ""
