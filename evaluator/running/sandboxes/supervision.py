"""Runs a process to its end or to a limit, and leaves nothing of it behind."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import IO

import psutil

from evaluator.errors import Failed, Reason
from evaluator.limits import MB
from evaluator.running import usage
from evaluator.running.log import Log
from evaluator.running.sandboxes import cgroups, launch
from evaluator.running.sandboxes.command import INIT, PYTHON, Command

_POLL_SECONDS = 0.05
_DISK_POLL_SECONDS = 0.25
_FULL_BELOW_BYTES = 16 * MB


def launch_and_supervise(
    argv: Sequence[str],
    command: Command,
    log: Log,
    stop: threading.Event,
    *,
    user: int | None = None,
    staged: Sequence[str] = (),
    env: Mapping[str, str] = {},
) -> int:
    """Under a launcher that ends all of it when the runner goes, and in a cgroup if one is to be had."""
    with cgroups.memory_group(command.limits.memory_mb * MB) as group:
        plan = {"user": user, "parent": os.getpid(), "staged": staged, "env": env, "cgroup": group}
        launcher = [str(PYTHON), "-I", "-S", launch.__file__, json.dumps(plan, default=str)]
        status = supervise([*launcher, *argv], command, log, stop, env={}, measure=True)
        if group and cgroups.ran_out(group):
            raise command.out_of_memory()
    return status


def supervise(
    argv: Sequence[str],
    command: Command,
    log: Log,
    stop: threading.Event,
    *,
    env: Mapping[str, str],
    measure: bool,
    tether: str = "",
) -> int:
    """The exit status. Bubblewrap dies with the thread that starts it, so that thread waits here.

    `tether` names a container that a daemon starts, which lives while its input is open.
    """
    deadline = time.monotonic() + command.seconds
    process = subprocess.Popen(
        argv,
        env=env,
        cwd="/",
        stdin=subprocess.PIPE if tether else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    ended = threading.Event()
    family = _Family(process.pid, tether)
    meter = _Meter(family, command, ended)
    reader = threading.Thread(target=_copy, args=(process.stdout, log), daemon=True)
    reader.start()
    threading.Thread(target=_announce_end, args=(process, ended), daemon=True).start()
    if measure:
        meter.start()
    try:
        while not ended.wait(_POLL_SECONDS):
            if stop.is_set():
                raise Failed(Reason.INTERRUPTED)
            if time.monotonic() > deadline:
                raise Failed(Reason.TIMEOUT, f"This stage may take {command.seconds:,g} seconds.")
            if measure:
                meter.check()
    finally:
        _kill(process, family)
        reader.join(timeout=5)
    if measure:
        meter.measure_files()
        meter.check()
        if process.returncode:
            # A user's quota does not show in the free space. This raises if it is used up.
            with tempfile.TemporaryFile(dir=command.tmp.parent, buffering=0) as file:
                os.posix_fallocate(file.fileno(), 0, _FULL_BELOW_BYTES)
    return process.returncode


def _announce_end(process: "subprocess.Popen[bytes]", ended: threading.Event) -> None:
    process.wait()
    ended.set()


def _copy(output: IO[bytes], log: Log) -> None:
    with output:
        for chunk in iter(partial(os.read, output.fileno(), 1 << 16), b""):
            log.write(chunk)


class _Family:
    """The processes of a command."""

    def __init__(self, pid: int, tether: str) -> None:
        self._pid, self._tether = pid, tether
        self._first: psutil.Process | None = None

    def __call__(self, descendants: Callable[[int], list[psutil.Process]]) -> list[psutil.Process]:
        if not self._tether:
            return descendants(self._pid)
        if not self._first:
            start = [*INIT, self._tether]
            seen = (process for process in psutil.process_iter(["cmdline", "create_time"]))
            found = [process for process in seen if (process.info["cmdline"] or [])[: len(start)] == start]
            self._first = min(
                found, key=lambda process: (process.info["create_time"], process.pid), default=None
            )
        first = self._first
        return [first, *descendants(first.pid)] if first and first.is_running() else []


def _kill(process: "subprocess.Popen[bytes]", members: _Family) -> None:
    family = members(usage.descendants) if process.returncode is None or process.stdin else []
    if process.stdin:
        process.stdin.close()
    for member in family:
        with suppress(psutil.Error):
            member.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    # The GPU and the folders are not free until all of them have really ended.
    deadline = time.monotonic() + 30
    while any(map(_is_alive, family)) and time.monotonic() < deadline:
        time.sleep(0.01)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


class _Meter(threading.Thread):
    """Files are measured in a thread of their own, so that a slow walk never delays the memory check."""

    def __init__(self, members: _Family, command: Command, ended: threading.Event) -> None:
        super().__init__(daemon=True)
        self._members, self._command, self._ended = members, command, ended
        self._files_in_memory = 0
        self._disk = 0.0

    def run(self) -> None:
        pause = _DISK_POLL_SECONDS
        while not self._ended.wait(pause):
            started = time.monotonic()
            self.measure_files()
            pause = max(_DISK_POLL_SECONDS, 4 * (time.monotonic() - started))

    def measure_files(self) -> None:
        self._files_in_memory, on_disk = usage.nameless_bytes(self._family())
        self._disk = on_disk + usage.disk_bytes([self._command.tmp, *self._command.writable])

    def check(self) -> None:
        limits = self._command.limits
        most = limits.memory_mb * MB
        if self._files_in_memory > most or usage.exceeds_memory(self._family(), most):
            raise self._command.out_of_memory()
        if self._disk >= limits.disk_mb * MB:
            raise Failed(Reason.DISK_LIMIT, f"Files and downloads may take {limits.disk_mb:,} MB.")
        # Its crash, or its missing output, would pass for the team's fault.
        if shutil.disk_usage(self._command.tmp).free < _FULL_BELOW_BYTES:
            raise Failed(Reason.DISK_FULL, "The runner's disk filled up during the job.")

    def _family(self) -> list[psutil.Process]:
        return [] if self._ended.is_set() else self._members(usage.listed_descendants)
