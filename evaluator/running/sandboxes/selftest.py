"""Proves with canaries that a sandbox holds, before any outside code is given to it."""

import json
import os
import shutil
import socket
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from evaluator.errors import Failed
from evaluator.limits import Limits
from evaluator.running.gpus import Gpu
from evaluator.running.log import Log
from evaluator.running.sandboxes.bubblewrap import Sandbox
from evaluator.running.sandboxes.command import GUEST, PYTHON, Command

_PROCESSES = 16
_WONT_START = (
    "Bubblewrap 0.8 or newer needs unprivileged user namespaces, which Docker's default profile and "
    "Ubuntu 24.04's AppArmor settings forbid. See docs/security.md."
)


def find_problem(sandbox: Sandbox, state: Path, secret_folders: Sequence[Path] = ()) -> str | None:
    """Why outside code must not run here, with the fix; None when the sandbox holds."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed. On Debian or Ubuntu: sudo apt-get install bubblewrap"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="selftest-", dir=state)))
        folder.chmod(0o755)
        (folder / "canary").write_text("canary")
        work, frozen, tmp = (sandbox.make_writable(folder / name) for name in ("work", "frozen", "tmp"))
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.setblocking(False)
        secrets = [path for secret in secret_folders for path in secret.resolve().glob("*.*")]
        canaries = {
            "files": [str(path) for path in (folder / "canary", *secrets[:100])],
            "frozen": str(frozen),
            "port": listener.getsockname()[1],
            "pid_namespace": os.readlink("/proc/self/ns/pid"),
            "processes": _PROCESSES,
        }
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
            return f"The sandbox's self-test did not finish. {error}"
        if status:
            return f"The sandbox does not start: {log.text().strip()} {_WONT_START}"
        reached = json.loads(log.text().splitlines()[-1])
        if (work / "written").stat().st_uid == 0:
            reached.append("act as root")
        if _was_called(listener):
            reached.append("reach a listener on this machine")
    return f"The sandbox leaks. Code inside it could {', '.join(reached)}." if reached else None


def find_cuda_problem(sandbox: Sandbox, state: Path, gpu: Gpu) -> str | None:
    with tempfile.TemporaryDirectory(prefix="selftest-", dir=state) as name:
        Path(name).chmod(0o755)
        work, tmp = (sandbox.make_writable(Path(name, part)) for part in ("work", "tmp"))
        argv: list[str | Path] = [PYTHON, "-I", "-S", GUEST / "cuda.py"]
        command, log = Command(argv, work, tmp, 120, Limits(), writable=[work], gpus=[gpu]), Log(8192)
        try:
            if sandbox.run(command, log, threading.Event()).status == 0:
                return None
        except Failed as error:
            log.say(str(error))
    return (
        f"CUDA does not start in the sandbox: {log.text().strip().rpartition(chr(10))[2]} Run "
        "`nvidia-modprobe -u -c 0`, and check that libcuda.so.1 is under /usr and known to ldconfig."
    )


def _was_called(listener: socket.socket) -> bool:
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True
