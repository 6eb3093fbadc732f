"""A runner that is killed outright leaves no process, however little of it had started."""

import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.support.sandboxes import KINDS
from tests.support.servers import is_alive, named, until

# So many mounts that bubblewrap can be caught while it is still setting up.
SANDBOX = """
import os, sys, threading
from pathlib import Path
from evaluator.limits import Limits
from evaluator.running.sandboxes.command import Command
from evaluator.running.log import Log
from evaluator.running.sandboxes.selftest import SANDBOXES

sandbox = SANDBOXES[os.environ.get("MEDVQA_SANDBOX", "bubblewrap")](Path(sys.argv[1]))
tmp, *mounts = (sandbox.make_writable(Path(sys.argv[1], str(number))) for number in range(int(sys.argv[2])))
command = Command(["/bin/sleep", f"100.{os.getpid()}"], Path("/"), tmp, 100, Limits(), readable=mounts)
sandbox.run(command, log := Log(1000), threading.Event())
sys.exit(log.text())
"""
# More than a pipe holds, so the child is left with half a message.
SCORER = """
import time
from evaluator.scoring.process import ScoringProcess

scorer = ScoringProcess(bytes(10_000_000))
print(flush=True)
time.sleep(100)
"""


@contextmanager
def killed_afterwards(program, *arguments):
    with subprocess.Popen([sys.executable, "-c", program, *arguments], stdout=subprocess.PIPE) as process:
        try:
            yield process
            family = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()
    try:
        assert family
        until(lambda: not any(map(is_alive, family)), seconds=30)
    finally:
        for member in family:
            with suppress(psutil.Error):
                member.kill()


@pytest.mark.parametrize(("name", "count"), [("bwrap", 2), ("sleep", 1)], ids=["starting", "running"])
def test_a_sandbox_ends_with_its_runner(sandboxed, tmp_path, name, count):
    with killed_afterwards(SANDBOX, tmp_path, "400") as runner:
        until(lambda: len(named(psutil.Process(runner.pid), name)) == count)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_container_ends_with_its_runner(machine_of, kind, tmp_path):
    """Docker's processes are not the runner's children."""
    machine_of(kind)
    with killed_afterwards(SANDBOX, tmp_path, "1") as runner:
        ours = ["/bin/sleep", f"100.{runner.pid}"]

        def sleepers():
            assert runner.poll() is None, "The container ended before its command began."
            return [one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == ours]

        (sleeper,) = until(sleepers)
    until(lambda: not is_alive(sleeper), seconds=30)


def test_a_scorer_that_is_still_starting_ends_with_its_portal():
    with killed_afterwards(SCORER) as portal:
        assert portal.stdout.readline()
