"""A runner that is killed outright leaves no process, however little of it had started."""

import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.support.servers import is_alive, named, until

# So many mounts that bubblewrap can be caught while it is still setting up.
SANDBOX = """
import sys, threading
from pathlib import Path
from evaluator.limits import Limits
from evaluator.running.sandboxes.command import Command
from evaluator.running.log import Log
from evaluator.running.sandboxes.bubblewrap import Bubblewrap

sandbox = Bubblewrap(Path(sys.argv[1]))
tmp, *mounts = (sandbox.make_writable(Path(sys.argv[1], str(number))) for number in range(400))
command = Command(["/bin/sleep", "100"], Path("/"), tmp, 100, Limits(), readable=mounts)
sandbox.run(command, Log(1000), threading.Event())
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
    with killed_afterwards(SANDBOX, tmp_path) as runner:
        until(lambda: len(named(psutil.Process(runner.pid), name)) == count)


def test_a_scorer_that_is_still_starting_ends_with_its_portal():
    with killed_afterwards(SCORER) as portal:
        assert portal.stdout.readline()
