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
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from uuid import uuid4

from evaluator.errors import Failed, Failure, InputError, Reason
from evaluator.hub import Hub
from evaluator.paths import write_whole
from evaluator.running.gpus import find_gpus
from evaluator.running.log import Log
from evaluator.running.places.machine import Machine
from evaluator.running.sandboxes.command import Command, Ended

_POLL_SECONDS = 0.25
# The controller is shared with a whole lab.
_ASK_SECONDS = 5
# A network file system can be this late in showing another machine's file.
_FILE_DELAY_SECONDS = 60
_SPARE_MINUTES = 5
_TAKEN_AWAY = {"PREEMPTED", "CANCELLED", "NODE_FAIL"}
_OVER = _TAKEN_AWAY | {"COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE", "GONE"}
_NEVER_STARTS = re.compile(r"Partition(TimeLimit|NodeLimit|Config)|BadConstraints|Invalid\w+|\w+PerJob\w*")
_logger = logging.getLogger(__name__)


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
        self.has_gpus = self.gpus > 0
        self._name = f"medvqa-{hashlib.sha256(bytes(self.folder)).hexdigest()[:8]}"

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
        while left := _ask("squeue", "--noheader", "--format=%i", *own):
            _logger.info("Cancelling the Slurm jobs of an earlier runner: %s", " ".join(left.split()))
            _ask("scancel", *own)
            time.sleep(1)
        if left is None:
            raise InputError("Slurm's controller is not answering. Try `squeue` here.")
        shutil.rmtree(self.folder / "slurm", ignore_errors=True)

    def run(self, command: Command, log: Log, stop: threading.Event) -> Ended:
        import submitit

        folder, started = self.folder / "slurm" / uuid4().hex, time.monotonic()
        minutes = self.minutes or math.ceil(command.seconds / 60) + _SPARE_MINUTES
        executor = submitit.SlurmExecutor(folder)
        executor.update_parameters(
            job_name=self._name,
            partition=self.partition,
            gres=f"gpu:{self.gpus}" if self.gpus else None,
            cpus_per_task=self.cpus,
            # Above our own limit, so that the participant is told of that one.
            mem=f"{command.limits.memory_mb * 5 // 4 + 1000}M",
            time=minutes,
            signal_delay_s=0,
            stderr_to_stdout=True,
            use_srun=False,
            # The portal tries again itself, with fresh folders.
            additional_parameters={"no-requeue": True, **self.options},
        )
        try:
            try:
                job = executor.submit(_on_node, self, folder, command).job_id
            except Exception as error:
                _logger.error("Slurm refused a job: %s", error)
                raise Failed(Reason.PLATFORM_ERROR, "Slurm refused the job; see the runner's log.") from error
            log.say("Waiting for a node of the cluster.")
            result, seconds = _follow(job, folder, log, stop)
        finally:
            log.elsewhere = ""
            log.write(_text(folder / "log").encode())
            shutil.rmtree(folder, ignore_errors=True)
        if isinstance(result, Ended):
            return replace(result, waited_seconds=time.monotonic() - started - seconds)
        if result.reason == Reason.INTERRUPTED and not stop.is_set() and seconds > 60 * (minutes - 1):
            raise Failed(Reason.PLATFORM_ERROR, f"Slurm's {minutes} minutes are less than the task allows.")
        raise Failed(result.reason, result.detail)


def _follow(job: str, folder: Path, log: Log, stop: threading.Event) -> tuple[Ended | Failure, float]:
    """What the node reported, and for how long it was at work."""
    state, asked, began, over = "", time.monotonic(), math.inf, math.inf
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
        stop.wait(_POLL_SECONDS)
    # Only our own code on the node can write here.
    result: tuple[Ended | Failure, float] = pickle.loads((folder / "result").read_bytes())
    return result


def _on_node(cluster: Slurm, folder: Path, command: Command) -> None:
    started, log = time.monotonic(), Log(command.limits.log_kb * 1024)
    stop, finished = threading.Event(), threading.Event()
    for warning in (signal.SIGTERM, signal.SIGUSR2):
        signal.signal(warning, lambda *_: stop.set())

    def copy_log() -> None:
        while not finished.wait(1):
            write_whole(folder / "log", log.text().encode())

    (copier := threading.Thread(target=copy_log, daemon=True)).start()
    result: Ended | Failure
    try:
        machine = Machine.examine(cluster.folder, Hub(), secret_folders=cluster.secret_folders)
        gpus = find_gpus()[: cluster.gpus]
        if len(gpus) < cluster.gpus:
            raise Failed(Reason.PLATFORM_ERROR, f"The node shows {len(gpus)} of {cluster.gpus} GPUs.")
        ended = machine.sandbox_for("").run(replace(command, gpus=gpus), log, stop)
        result = replace(ended, device=", ".join(gpu.name for gpu in gpus) or "CPU")
        # Slurm signals every process, and the script may hear it first. That is no crash of its own.
        if ended.status and stop.wait(1):
            raise Failed(Reason.INTERRUPTED)
    except Failed as error:
        result = Failure(reason=Reason.INTERRUPTED) if stop.is_set() else error.failure
    finished.set()
    copier.join()
    write_whole(folder / "log", log.text().encode())
    write_whole(folder / "result", pickle.dumps((result, time.monotonic() - started)))


def _state(job: str) -> str:
    """Or why it is pending. Empty if Slurm does not answer. sacct would need an accounting database."""
    listing = _ask("squeue", "--noheader", "--states=all", "--format=%i %T %r", "--user", str(os.getuid()))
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
