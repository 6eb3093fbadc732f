"""Inside a machine that is rented for one stage of one job, and whose network its provider restricts."""

import os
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
from evaluator.running.sandboxes.supervision import launch_and_supervise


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
        argv = direct.confined_entry(processes=command.limits.processes, with_init=True)
        try:
            with GpuWatch(command.gpus) as watch:
                status = launch_and_supervise(argv, command, log, stop, user=UNPRIVILEGED_USER)
        finally:
            # Nothing may go on computing while its output is collected.
            subprocess.run(["/bin/sh", "-c", "kill -9 -1"], user=UNPRIVILEGED_USER, capture_output=True)
        return Ended(status, time.monotonic() - started, watch.was_used, went_online=is_online)
