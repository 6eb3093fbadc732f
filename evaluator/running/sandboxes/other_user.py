"""Inside a machine that is rented for one stage of one job, and whose network its provider restricts."""

import os
import re
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evaluator.running.gpus import GpuWatch
from evaluator.running.log import Log
from evaluator.running.sandboxes.base import UNPRIVILEGED_USER, writable_folder
from evaluator.running.sandboxes.command import Command, Ended
from evaluator.running.sandboxes.proxy import is_listed
from evaluator.running.sandboxes.supervision import launch_and_supervise

TOOLS_USER = UNPRIVILEGED_USER + 1
_LAST_CHARACTERS = 3000


class OtherUser:
    """The machine holds no secret, so commands only have to be kept from what supervises them."""

    name, title = "rented", "a rented machine"
    system: Sequence[Path] = ()

    def make_writable(self, folder: Path) -> Path:
        return writable_folder(folder)

    def run(self, command: Command, log: Log, stop: threading.Event) -> Ended:
        started, is_online = time.monotonic(), command.hosts is not None
        # Where the provider has put the driver.
        env = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        direct = replace(command, hosts=None, env={**env, **command.env, "TMPDIR": str(command.tmp)})
        argv = direct.confined_entry(processes=command.limits.processes)
        user = TOOLS_USER if command.runs_tools else UNPRIVILEGED_USER
        if command.runs_tools:
            os.chown(command.tmp, user, user)
            command.tmp.chmod(0o700)
        try:
            with GpuWatch(command.gpus) as watch:
                status = launch_and_supervise(argv, command, log, stop, user=user)
        finally:
            # Nothing may go on computing while its output is collected.
            subprocess.run(["/bin/sh", "-c", "kill -9 -1"], user=user, capture_output=True)
        seconds = time.monotonic() - started
        unreachable = unreachable_hosts(log.text(), command.hosts) if status and command.hosts else []
        return Ended(
            status,
            seconds,
            watch.was_used,
            watch.most_mb,
            went_online=is_online,
            unreachable_hosts=unreachable,
        )


def unreachable_hosts(said: str, allowed: Sequence[str]) -> list[str]:
    """No proxy has seen the connections, so the listed hosts that the last lines name are tried again."""
    named = re.findall(r"(?:https?://|host=')([a-z0-9.-]+)(?::(\d{1,5}))?", said[-_LAST_CHARACTERS:])
    found = []
    for host, port in dict.fromkeys((host, int(port or 443)) for host, port in named):
        if is_listed(f"{host}:{port}", allowed):
            try:
                socket.create_connection((host, port), timeout=10).close()
            except OSError:
                found.append(f"{host}:{port}")
                break
    return found
