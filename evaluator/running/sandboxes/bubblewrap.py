"""Places to run a command: bubblewrap, or nothing at all for code that is trusted."""

import json
import os
import re
import shutil
import stat
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from evaluator.errors import Failed, Reason
from evaluator.limits import MB
from evaluator.paths import write_whole
from evaluator.running.guest import relay
from evaluator.running.log import Log
from evaluator.running.sandboxes import launch
from evaluator.running.sandboxes.command import GUEST, PYTHON, Command, Ended
from evaluator.running.sandboxes.proxy import Proxy
from evaluator.running.sandboxes.supervision import supervise

# Whom a runner that is root starts bubblewrap as. No account has it, so it owns nothing else.
UNPRIVILEGED_USER = 61000

_ISOLATION = (
    "--unshare-all --unshare-user --disable-userns --cap-drop ALL --die-with-parent --new-session "
    "--clearenv --uid 1000 --gid 1000 --hostname sandbox --proc /proc --dev /dev"
)
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SYSTEM_FILES = (
    "/etc/alternatives",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/ssl/certs",
    "/sys/devices/system/cpu",
)
_OWN_FILES = {
    "passwd": "participant:x:1000:1000::/tmp:/bin/sh\n",
    "group": "participant:x:1000:\n",
    "hosts": "127.0.0.1 localhost sandbox\n",
}
_NVIDIA_DEVICES = ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")
_NVIDIA_FILES = ("/sys/module/nvidia", "/sys/module/nvidia_uvm", "/sys/bus/pci/devices")
_NOT_INHERITED = re.compile("HF_|HUGGING|MEDVQA_|OAUTH_|XDG_|PYTHON")
_Mount = tuple[str, Path | str, Path | str]


class Sandbox(Protocol):
    name: str

    def make_writable(self, folder: Path) -> Path:
        """Create a folder that commands can write in."""

    def run(self, command: Command, log: Log, stop: threading.Event) -> Ended:
        """Raises `Failed` when the command passes a limit or `stop` is set."""


class NoSandbox:
    """Enforces the time limit and nothing else."""

    name = "open"

    def make_writable(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def run(self, command: Command, log: Log, stop: threading.Event) -> Ended:
        started = time.monotonic()
        env = {"TMPDIR": str(command.tmp), "CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in command.gpus)}
        argv = command.entry(env=env, rlimits={}, relay=False)
        # What works here should work in the sandbox, which has no token and none of this machine's caches.
        inherited = {name: value for name, value in os.environ.items() if not _NOT_INHERITED.match(name)}
        status = supervise(argv, command, log, stop, env=inherited, measure=False)
        return Ended(status, time.monotonic() - started)


class Bubblewrap:
    """`secret_folders` are covered up where they lie inside a visible one, as /usr/src/app does."""

    name = "sandboxed"

    def __init__(self, state: Path, *, secret_folders: Sequence[Path] = ()) -> None:
        self._state = state
        self._secret_folders = [folder.resolve() for folder in secret_folders]
        self._is_root = os.geteuid() == 0
        for name, content in _OWN_FILES.items():
            write_whole(state / name, content.encode())

    def make_writable(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        if self._is_root:
            os.chown(folder, UNPRIVILEGED_USER, UNPRIVILEGED_USER)
        # An earlier command may have closed it.
        folder.chmod(0o755)
        return folder

    def run(self, command: Command, log: Log, stop: threading.Event) -> Ended:
        started = time.monotonic()
        proxy = None
        with ExitStack() as stack:
            if command.hosts is not None:
                proxy = stack.enter_context(Proxy(command.tmp.with_name("proxy"), command.hosts))
            status = supervise(self._argv(command, proxy), command, log, stop, env={}, measure=True)
        if proxy is None:
            return Ended(status, time.monotonic() - started)
        busy = time.monotonic() - max(started, proxy.last_transfer)
        return Ended(status, busy, proxy.last_transfer > 0, sorted(proxy.refused), sorted(proxy.unreachable))

    def _argv(self, command: Command, proxy: Proxy | None) -> list[str]:
        if not (bwrap := shutil.which("bwrap")):
            raise Failed(Reason.SANDBOX_UNAVAILABLE, "bubblewrap is not installed.")
        limits = command.limits
        argv = [bwrap, *_ISOLATION.split(), "--size", str(limits.memory_mb * MB // 4), "--tmpfs", "/dev/shm"]
        system = [Path(folder) for folder in _SYSTEM if os.path.exists(folder)]
        for link in filter(Path.is_symlink, system):
            argv += ["--symlink", str(link.readlink()), str(link)]
        visible = [folder for folder in system if not folder.is_symlink()]
        visible += {Path(sys.base_prefix), Path(sys.base_prefix).resolve()} - {Path("/usr"), Path("/")}
        shared: list[_Mount] = [("--bind", command.tmp, "/tmp"), *(("--ro-bind", p, p) for p in visible)]
        own = self._mounts(command, proxy)
        staged = self._staged([Path(source) for _, source, _ in shared + own])

        def mount(mounts: list[_Mount]) -> None:
            for flag, source, target in mounts:
                argv.extend([flag, staged.get(str(source), str(source)), str(target)])

        mount(shared)
        for folder in self._secret_folders:
            if any(map(folder.is_relative_to, visible)):
                argv += ["--tmpfs", str(folder)]
        mount(own)
        argv += ["--remount-ro", "/dev", "--remount-ro", "/"]
        # Set inside, where the process count is this sandbox's and not the user's. RLIMIT_AS breaks CUDA.
        rlimits = {"RLIMIT_NPROC": limits.processes, "RLIMIT_FSIZE": limits.disk_mb * MB, "RLIMIT_CORE": 0}
        argv += command.entry(env={"USER": "participant"}, rlimits=rlimits, relay=proxy is not None)
        plan = {"user": UNPRIVILEGED_USER, "parent": os.getpid(), "staged": list(staged)}
        return [str(PYTHON), "-I", "-S", launch.__file__, json.dumps(plan), *argv]

    def _mounts(self, command: Command, proxy: Proxy | None) -> list[_Mount]:
        files = _SYSTEM_FILES + (_NVIDIA_FILES if command.gpus else ())
        mounts: list[_Mount] = [("--ro-bind", path, path) for path in files if os.path.exists(path)]
        mounts += [("--ro-bind", self._state / name, f"/etc/{name}") for name in _OWN_FILES]
        mounts += [("--ro-bind", path, path) for path in (GUEST, *command.readable)]
        mounts += [("--bind", path, path) for path in command.writable]
        if proxy:
            mounts.append(("--ro-bind", proxy.path, relay.SOCKET))
        if command.gpus:
            devices = [*filter(os.path.exists, _NVIDIA_DEVICES), *(str(gpu.node) for gpu in command.gpus)]
            mounts += [("--dev-bind", device, device) for device in devices]
        return mounts

    def _staged(self, sources: Sequence[Path]) -> dict[str, str]:
        """Where the launcher puts each source that the unprivileged user could not reach."""
        if not self._is_root or all(map(_is_reachable, sources)):
            return {}
        moved = {str(s): None for s in sources if not _is_reachable(s) or s.is_relative_to(launch.STAGING)}
        return {source: f"{launch.STAGING}/{number}" for number, source in enumerate(moved)}


def _is_reachable(path: Path) -> bool:
    return all(
        status.st_mode & stat.S_IXOTH
        or (status.st_gid == UNPRIVILEGED_USER and status.st_mode & stat.S_IXGRP)
        for status in map(Path.stat, path.resolve().parents)
    )


def private_folder(folder: Path) -> Path:
    """Create a folder that other users of the machine cannot enter, but that bubblewrap can mount from."""
    folder.mkdir(parents=True, exist_ok=True)
    if os.geteuid() == 0:
        os.chown(folder, -1, UNPRIVILEGED_USER)
    folder.chmod(0o710 if os.geteuid() == 0 else 0o700)
    return folder
