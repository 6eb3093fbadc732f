"""The organizers' functions, in a sandbox of their own with no network."""

import json
import socket
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

from evaluator.errors import Failed, Reason
from evaluator.kinds.manifest import linked_folders
from evaluator.limits import MB, Limits
from evaluator.running.log import Log
from evaluator.running.sandboxes.base import NoSandbox, Sandbox
from evaluator.running.sandboxes.command import GUEST, PYTHON, Command
from evaluator.running.sandboxes.listening import listen_at
from evaluator.running.tools.arguments import Schema
from evaluator.running.trial import read_rows

_MOST_RESULT_BYTES = 4 * MB
_LEAST_LOADING_SECONDS = 120
_POLL_SECONDS = 0.1
_FILE_COLUMNS = ("file_name", "file_names", "array_name", "array_names", "video_name")


class Functions(Protocol):
    schemas: list[Schema]

    def call(self, index: int, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments have been checked. Raises `ToolFailed`."""


class ToolFailed(Failed):
    """A team may read its message. The `cause` can quote the tools' code and data."""

    def __init__(self, detail: str, cause: str = "") -> None:
        super().__init__(Reason.TOOL_FAILED, detail)
        self.cause = cause


@dataclass(frozen=True)
class ToolSetup:
    """What the tools need on a machine, to answer for the rows of one folder of inputs."""

    folder: Path
    file: str
    # None for tools that need only the standard library.
    environment: Path | None
    inputs: Path
    # By index: the source's name for the image that the row shows.
    image_ids: Sequence[str]
    limits: Limits

    @property
    def own_files(self) -> list[Path]:
        return [self.folder, *([self.environment] if self.environment else [])]


class ToolProcess:
    """It takes one call at a time, and lives for at most `seconds`. `scratch` is a folder for it alone."""

    def __init__(self, setup: ToolSetup, sandbox: Sandbox, scratch: Path, log: Log, seconds: float) -> None:
        self._setup, self._sandbox, self._scratch, self._log = setup, sandbox, scratch, log
        self._rows = read_rows(setup.inputs)
        self._stop, self._calling = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._run, args=(seconds,), daemon=True)
        self._why_ended = ""
        self._line = socket.socket(socket.AF_UNIX)
        self.schemas: list[Schema] = []

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive() and not self._stop.is_set()

    def close(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()
        self._line.close()

    def call(self, index: int, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        request = json.dumps({"row": self._row(index), "name": name, "arguments": arguments}).encode()
        with self._calling:
            result: dict[str, Any] = self._exchange(request + b"\n", f"The tool {name}")
        return result

    def _row(self, index: int) -> dict[str, Any]:
        """As the script has it, with whole paths and the image's own name."""
        row, inputs = dict(self._rows[index]), self._setup.inputs
        for column in row.keys() & _FILE_COLUMNS:
            if isinstance(row[column], list):
                row[column] = [name and str(inputs / name) for name in row[column]]
            elif row[column]:
                row[column] = str(inputs / row[column])
        return row | {"image_id": self._setup.image_ids[index]}

    def _start(self) -> None:
        self._scratch.mkdir(parents=True, exist_ok=True)
        seconds = max(_LEAST_LOADING_SECONDS, self._setup.limits.tool_seconds)
        deadline = time.monotonic() + seconds
        # It listens only until the tools have connected, which is before a script is started.
        with listen_at(self._scratch / "line", backlog=1) as listener:
            listener.settimeout(_POLL_SECONDS)
            self._thread.start()
            self._line.close()
            while not (line := _accepted(listener)):
                if not self._thread.is_alive() or time.monotonic() > deadline:
                    raise ToolFailed("The tools did not start.", self._why_ended)
        self._line, self._replies = line, line.makefile("rb")
        line.settimeout(seconds)
        self.schemas = self._exchange(b"", "The file of the tools")
        line.settimeout(self._setup.limits.tool_seconds)
        if not self.schemas:
            raise ToolFailed("There is no tool.", "The file has no public function.")

    def _exchange(self, request: bytes, subject: str) -> Any:
        try:
            self._line.sendall(request)
            line = rest = self._replies.readline(_MOST_RESULT_BYTES)
            while rest and not rest.endswith(b"\n"):
                rest = self._replies.readline(_MOST_RESULT_BYTES)
        except TimeoutError:
            self._stop.set()
            raise ToolFailed(f"{subject} took more than {self._line.gettimeout():g} seconds.") from None
        except OSError:
            rest = b""
        if not rest:
            self._thread.join(timeout=5)
            raise ToolFailed(f"{subject} has ended its process.", self._why_ended)
        if not line.endswith(b"\n"):
            return {"error": f"The result has more than {_MOST_RESULT_BYTES // MB} MB. Ask for less."}
        reply = json.loads(line)
        if "raised" in reply:
            raise ToolFailed(f"{subject} raised an exception.", reply["raised"])
        return reply["value"]

    def _run(self, seconds: float) -> None:
        try:
            ended = self._sandbox.run(self._command(seconds), self._log, self._stop)
        except Failed as error:
            self._why_ended = str(error)
        else:
            self._why_ended = f"The exit status was {ended.status}. {self._log.text()[-500:]}".strip()

    def _command(self, seconds: float) -> Command:
        setup, line = self._setup, self._scratch / "line"
        tmp = self._sandbox.make_writable(self._scratch / "tmp")
        readable = [*setup.own_files, setup.inputs, *linked_folders(setup.inputs)]
        open_only = [*readable, tmp] if isinstance(self._sandbox, NoSandbox) else []
        plan = json.dumps({"file": setup.file, "socket": line, "open_only": open_only}, default=str)
        python = [setup.environment / "bin/python"] if setup.environment else [PYTHON, "-S"]
        return Command(
            argv=[*python, "-I", "-B", "-u", GUEST / "tool_host.py", plan],
            cwd=setup.folder,
            tmp=tmp,
            seconds=seconds,
            limits=setup.limits,
            env={"HOME": str(tmp)},
            readable=[*readable, line],
            writable=[tmp],
            runs_tools=True,
        )


def _accepted(listener: socket.socket) -> socket.socket | None:
    try:
        return listener.accept()[0]
    except TimeoutError:
        return None
