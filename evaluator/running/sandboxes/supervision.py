"""Runs a process to its end or to a limit, and leaves nothing of it behind."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import IO

import psutil

from evaluator.errors import Failed, Reason
from evaluator.limits import MB
from evaluator.running import usage
from evaluator.running.log import Log
from evaluator.running.sandboxes.command import Command

_POLL_SECONDS = 0.05
_DISK_POLL_SECONDS = 0.25


def supervise(
    argv: Sequence[str],
    command: Command,
    log: Log,
    stop: threading.Event,
    *,
    env: Mapping[str, str],
    measure: bool,
) -> int:
    """The exit status. Bubblewrap dies with the thread that starts it, so that thread waits here."""
    deadline = time.monotonic() + command.seconds
    process = subprocess.Popen(
        argv,
        env=env,
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    ended = threading.Event()
    meter = _Meter(process.pid, command, ended)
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
        _kill(process)
        reader.join(timeout=5)
    if measure:
        meter.measure_files()
        meter.check()
    return process.returncode


def _announce_end(process: "subprocess.Popen[bytes]", ended: threading.Event) -> None:
    process.wait()
    ended.set()


def _copy(output: IO[bytes], log: Log) -> None:
    with output:
        for chunk in iter(partial(os.read, output.fileno(), 1 << 16), b""):
            log.write(chunk)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    family = usage.descendants(process.pid) if process.returncode is None else []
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

    def __init__(self, pid: int, command: Command, ended: threading.Event) -> None:
        super().__init__(daemon=True)
        self._pid, self._command, self._ended = pid, command, ended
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
            raise Failed(Reason.OUT_OF_MEMORY, f"All processes together may use {limits.memory_mb:,} MB.")
        if self._disk >= limits.disk_mb * MB:
            raise Failed(Reason.DISK_LIMIT, f"Files and downloads may take {limits.disk_mb:,} MB.")

    def _family(self) -> list[psutil.Process]:
        return [] if self._ended.is_set() else usage.descendants(self._pid)
