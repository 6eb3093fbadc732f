"""What all sandboxes have in common."""

import os
import re
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

from evaluator.paths import write_whole
from evaluator.running.gpus import GpuWatch, cuda_devices, cuda_folders
from evaluator.running.guest import relay
from evaluator.running.log import Log
from evaluator.running.sandboxes.command import GUEST, Command, Ended
from evaluator.running.sandboxes.proxy import Proxy
from evaluator.running.sandboxes.supervision import supervise

# Whom a runner that is root runs commands as. No account has it, so it owns nothing else.
UNPRIVILEGED_USER = 61000

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SYSTEM_FILES = (
    "/etc/alternatives",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/ssl/certs",
)
_NOT_INHERITED = re.compile("HF_|HUGGING|MEDVQA_|OAUTH_|XDG_|PYTHON")


class Sandbox(Protocol):
    # Names the folder of its caches.
    name: str
    title: str
    # What every command can read, beside what it names itself.
    system: Sequence[Path]

    def make_writable(self, folder: Path) -> Path:
        """Create a folder that commands can write in."""

    def run(self, command: Command, log: Log, stop: threading.Event) -> Ended:
        """Raises `Failed` when the command passes a limit or `stop` is set."""


class NoSandbox:
    """Enforces the time limit and nothing else."""

    name, title = "open", "no sandbox"
    system: Sequence[Path] = ()

    def make_writable(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def run(self, command: Command, log: Log, stop: threading.Event) -> Ended:
        started = time.monotonic()
        argv = command.entry(env={"TMPDIR": str(command.tmp)}, rlimits={}, relay=False)
        # What works here should work in the sandbox, which has no token and none of this machine's caches.
        inherited = {name: value for name, value in os.environ.items() if not _NOT_INHERITED.match(name)}
        status = supervise(argv, command, log, stop, env=inherited, measure=False)
        return Ended(status, time.monotonic() - started)


class Mount(NamedTuple):
    # "read", "write", "device", "system" for /sys, which containers bring themselves, or "cover".
    access: str
    source: Path
    target: Path


class Confining(ABC):
    """Shows a command this machine's system files and the folders that it names, at their own paths.

    `secret_folders` are covered up where they lie inside a visible one, as /usr/src/app does.
    """

    name = "sandboxed"
    title: str
    program: str

    def __init__(self, state: Path, *, secret_folders: Sequence[Path] = ()) -> None:
        self._state = state
        self._secret_folders = [folder.resolve() for folder in secret_folders]
        self._is_root = os.geteuid() == 0
        self._user, self._group = (UNPRIVILEGED_USER,) * 2 if self._is_root else (os.getuid(), os.getgid())
        found = [Path(folder) for folder in _SYSTEM if os.path.exists(folder)]
        self._links = {folder: folder.readlink() for folder in found if folder.is_symlink()}
        self._visible = [folder for folder in found if folder not in self._links]
        self._visible += {Path(sys.base_prefix), Path(sys.base_prefix).resolve()} - {Path("/usr"), Path("/")}
        self._files = [*map(Path, filter(os.path.exists, _SYSTEM_FILES)), GUEST]
        self.system: Sequence[Path] = [*self._visible, *self._files]
        self._own_files = {
            "passwd": f"participant:x:{self._user}:{self._group}::/tmp:/bin/sh\n",
            "group": f"participant:x:{self._group}:\n",
            "hosts": "127.0.0.1 localhost sandbox\n",
        }
        for name, content in self._own_files.items():
            # A file that is replaced cannot be mounted, and another process may be about to.
            if not (state / name).exists() or (state / name).read_text() != content:
                write_whole(state / name, content.encode())

    @abstractmethod
    def fix(self) -> str:
        """What to do where it does not start."""

    @abstractmethod
    def _run(self, command: Command, mounts: Sequence[Mount], log: Log, stop: threading.Event) -> int:
        """The exit status."""

    def make_writable(self, folder: Path) -> Path:
        return writable_folder(folder)

    def run(self, command: Command, log: Log, stop: threading.Event) -> Ended:
        started, proxy = time.monotonic(), None
        with ExitStack() as stack:
            if command.hosts is not None:
                proxy = stack.enter_context(Proxy(command.tmp.with_name("proxy"), command.hosts))
            watch = stack.enter_context(GpuWatch(command.gpus))
            status = self._run(command, self._mounts(command, proxy), log, stop)
        busy_seconds = time.monotonic() - max(started, proxy.last_transfer if proxy else 0)
        ended = Ended(status, busy_seconds, watch.was_used, watch.most_mb)
        if proxy is None:
            return ended
        return replace(
            ended,
            went_online=proxy.last_transfer > 0,
            refused_hosts=sorted(proxy.refused),
            unreachable_hosts=sorted(proxy.unreachable),
        )

    def _mounts(self, command: Command, proxy: Proxy | None) -> list[Mount]:
        """A later one lies over an earlier one."""

        def same(access: str, paths: Sequence[Path]) -> list[Mount]:
            return [Mount(access, path, path) for path in paths]

        exposed = [
            secret_folder
            for secret_folder in self._secret_folders
            if any(map(secret_folder.is_relative_to, self._visible))
        ]
        return [
            Mount("write", command.tmp, Path("/tmp")),
            *same("read", self._visible),
            *same("cover", exposed),
            *(Mount("read", self._state / name, Path("/etc", name)) for name in self._own_files),
            *same("read", [*self._files, *command.readable]),
            *same("write", command.writable),
            *(Mount("write", folder, alias) for folder, alias in command.aliases.items()),
            *([Mount("read", proxy.path, Path(relay.SOCKET))] if proxy else []),
            *same("system", [Path("/sys/devices/system/cpu"), *(cuda_folders() if command.gpus else ())]),
            *same("device", cuda_devices(command.gpus)),
        ]


def writable_folder(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if os.geteuid() == 0:
        os.chown(folder, UNPRIVILEGED_USER, UNPRIVILEGED_USER)
    # An earlier command may have closed it.
    folder.chmod(0o755)
    return folder


def private_folder(folder: Path) -> Path:
    """Create a folder that other users of the machine cannot enter, but that a sandbox can mount from."""
    folder.mkdir(parents=True, exist_ok=True)
    if os.geteuid() == 0:
        os.chown(folder, -1, UNPRIVILEGED_USER)
    folder.chmod(0o710 if os.geteuid() == 0 else 0o700)
    return folder
