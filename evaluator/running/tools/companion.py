"""Runs a script's command with the tools beside it."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from evaluator.errors import Failed, Reason
from evaluator.paths import write_whole
from evaluator.running.log import Log
from evaluator.running.sandboxes.base import Sandbox
from evaluator.running.sandboxes.command import Command, Ended
from evaluator.running.tools.process import Functions, ToolFailed, ToolProcess, ToolSetup
from evaluator.running.tools.rounds import Rounds
from evaluator.running.tools.serving import ToolServer
from evaluator.running.tools.trajectory import TrajectoryWriter

# Beyond the script's own time, for starting and ending.
_SPARE_SECONDS = 600
# A machine that shuts down signals every process, and the tools may hear it before the runner does.
_SIGNAL_DELAY_SECONDS = 1


@dataclass(frozen=True)
class Companion:
    """It leaves its trajectory and its log in `folder`, which no command can write in."""

    # In a participant's own check, the functions are the portal's.
    tools: ToolSetup | Functions
    # For each of the script's rows, the one that the tools answer for.
    origins: Sequence[int]
    steps: int
    folder: Path

    @property
    def own_files(self) -> list[Path]:
        return self.tools.own_files if isinstance(self.tools, ToolSetup) else []

    def trajectory(self) -> bytes:
        return self._read("trajectory.zip")

    def log(self) -> bytes:
        """What the tools have printed, which is for the organizers."""
        return self._read("log")

    def run(self, sandbox: Sandbox, command: Command, log: Log, stop: threading.Event) -> Ended:
        """A tool that fails ends the script, and its failure is the one that is raised."""
        path, script_stop = self.folder / "socket", _Stop(stop)
        command = replace(
            command, env={**command.env, "MEDVQA_TOOLS": str(path)}, readable=[*command.readable, path]
        )
        try:
            with self.rounds(sandbox, command.seconds) as rounds:
                try:
                    with ToolServer(path, rounds, script_stop.fail):
                        return sandbox.run(command, log, script_stop)
                finally:
                    if script_stop.failure:
                        raise script_stop.failure
        except ToolFailed:
            if stop.wait(_SIGNAL_DELAY_SECONDS):
                raise Failed(Reason.INTERRUPTED) from None
            raise

    @contextmanager
    def rounds(self, sandbox: Sandbox, seconds: float) -> Iterator[Rounds]:
        self.folder.mkdir(parents=True)
        with (
            closing(TrajectoryWriter(self.folder / "trajectory.zip")) as trajectory,
            self._functions(sandbox, seconds) as functions,
        ):
            yield Rounds(functions, self.origins, self.steps, trajectory)

    @contextmanager
    def _functions(self, sandbox: Sandbox, seconds: float) -> Iterator[Functions]:
        if not isinstance(self.tools, ToolSetup):
            yield self.tools
            return
        log = Log(self.tools.limits.log_kb * 1024)
        try:
            with ToolProcess(self.tools, sandbox, self.folder, log, seconds + _SPARE_SECONDS) as process:
                yield process
        except ToolFailed as error:
            log.say(f"{error.failure.detail} {error.cause}")
            raise
        finally:
            write_whole(self.folder / "log", log.text().encode())

    def _read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes() if (self.folder / name).exists() else b""


class _Stop(threading.Event):
    """Set once the job is to stop, or a tool has failed."""

    def __init__(self, job: threading.Event) -> None:
        super().__init__()
        self._job = job
        self.failure: Exception | None = None

    def fail(self, error: Exception) -> None:
        self.failure = self.failure or error
        self.set()

    def is_set(self) -> bool:
        return super().is_set() or self._job.is_set()
