"""Proves with canaries that a sandbox holds, before any outside code is given to it."""

import json
import os
import shutil
import socket
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from evaluator.errors import Failed, InputError
from evaluator.limits import Limits
from evaluator.running.log import Log
from evaluator.running.sandboxes.base import Confining, Sandbox
from evaluator.running.sandboxes.bubblewrap import Bubblewrap
from evaluator.running.sandboxes.command import GUEST, PYTHON, Command
from evaluator.running.sandboxes.containers import Apptainer, Docker

_PROCESSES = 64
SANDBOXES = {kind.title.lower(): kind for kind in (Bubblewrap, Apptainer, Docker)}


def choose_sandbox(folder: Path, secret_folders: Sequence[Path]) -> tuple[Confining, str | None]:
    """The first that passes, or else the first that was tried and what is wrong with each."""
    named = os.environ.get("MEDVQA_SANDBOX", "").lower()
    if named and named not in SANDBOXES:
        raise InputError(f"MEDVQA_SANDBOX is {named!r}, and must be one of {', '.join(SANDBOXES)}.")
    kinds = [SANDBOXES[named]] if named else list(SANDBOXES.values())
    sandboxes = [kind(folder / "etc", secret_folders=[folder, *secret_folders]) for kind in kinds]
    problems = []
    if not shutil.which(sandboxes[0].program):
        fix = " On Debian or Ubuntu: sudo apt-get install bubblewrap" if kinds[0] is Bubblewrap else ""
        problems.append(f"{sandboxes[0].title} is not installed.{fix}")
    for sandbox in (
        sandbox for sandbox in sandboxes if sys.platform == "linux" and shutil.which(sandbox.program)
    ):
        problem = find_problem(sandbox, folder, secret_folders)
        if not problem:
            return sandbox, None
        problems.append(f"{sandbox.title} {problem} {sandbox.fix()}")
    return sandboxes[0], "\n".join(problems) or "Sandboxes need Linux."


def find_problem(
    sandbox: Sandbox,
    state: Path,
    secret_folders: Sequence[Path] = (),
    *,
    outside: Sequence[tuple[str, int]] | None = None,
) -> str | None:
    """Why outside code must not run in it; None when it holds.

    Where the sandbox is a whole machine, `outside` names addresses beyond that, in place of a listener here.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="selftest-", dir=state)))
        folder.chmod(0o755)
        (folder / "closed").mkdir(mode=0o700 if outside is not None else 0o755)
        canary = folder / "closed/canary"
        canary.write_text("canary")
        work, frozen, tmp = (sandbox.make_writable(folder / name) for name in ("work", "frozen", "tmp"))
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setblocking(False)
        secrets = [path for secret in secret_folders for path in secret.resolve().glob("*.*")]
        canaries = {
            "files": [str(path) for path in (canary, *secrets[:100])],
            "frozen": str(frozen),
            "port": listener.getsockname()[1],
            "pid_namespace": os.readlink("/proc/self/ns/pid"),
            # Some count the user's other threads too, which come and go.
            "processes": 4 * _PROCESSES,
        }
        if outside is not None:
            os.chown(frozen, 0, 0)
            canaries |= {"port": None, "pid_namespace": None, "outside": outside}
        command = Command(
            argv=[PYTHON, "-I", "-S", GUEST / "probe.py", json.dumps(canaries)],
            cwd=work,
            tmp=tmp,
            seconds=60,
            limits=Limits(processes=_PROCESSES),
            readable=[frozen],
            writable=[work],
            hosts=[],
        )
        log = Log(8192)
        try:
            status = sandbox.run(command, log, threading.Event()).status
        except Failed as error:
            return f"did not finish its self-test: {error.failure.detail or error}"
        if status:
            return f"does not start: {log.text().strip()}"
        reached = json.loads(log.text().splitlines()[-1])
        if (work / "written").stat().st_uid == 0:
            reached.append("act as root")
        if _was_called(listener):
            reached.append("reach a listener on this machine")
    return f"leaks. Code inside it could {', '.join(reached)}." if reached else None


def _was_called(listener: socket.socket) -> bool:
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True
