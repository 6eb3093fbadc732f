"""Bubblewrap, which needs user namespaces and nothing else."""

import shutil
import stat
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from evaluator.limits import MB
from evaluator.running.log import Log
from evaluator.running.sandboxes import launch
from evaluator.running.sandboxes.base import UNPRIVILEGED_USER, Confining, Mount
from evaluator.running.sandboxes.command import Command
from evaluator.running.sandboxes.supervision import launch_and_supervise

_ISOLATION = (
    "--unshare-all --unshare-user --cap-drop ALL --die-with-parent --new-session --clearenv "
    "--as-pid-1 --hostname sandbox --proc /proc --dev /dev"
)
_FLAGS = {"read": "--ro-bind", "system": "--ro-bind", "write": "--bind", "device": "--dev-bind"}
_SETTINGS = Path("/proc/sys")


class Bubblewrap(Confining):
    title, program = "bubblewrap", "bwrap"

    def fix(self) -> str:
        if _setting("kernel/apparmor_restrict_unprivileged_userns") == "1":
            path = Path(shutil.which(self.program) or "").resolve()
            profile = f"abi <abi/4.0>, profile medvqa-bwrap {path} flags=(unconfined) {{ userns, }}"
            return (
                f"AppArmor forbids its user namespace. Allow that with: echo '{profile}' | sudo tee "
                "/etc/apparmor.d/medvqa-bwrap && sudo apparmor_parser -r /etc/apparmor.d/medvqa-bwrap"
            )
        for name, value in (("user/max_user_namespaces", 10000), ("kernel/unprivileged_userns_clone", 1)):
            if _setting(name) == "0":
                return (
                    "User namespaces are off. Turn them on with "
                    f"`sudo sysctl {name.replace('/', '.')}={value}`, or install Apptainer "
                    "(setuid) or Docker."
                )
        return "It needs user namespaces, which a container's defaults forbid. See docs/security.md."

    def _run(self, command: Command, mounts: Sequence[Mount], log: Log, stop: threading.Event) -> int:
        program = shutil.which(self.program) or self.program
        argv = [program, *_ISOLATION.split(), "--uid", str(self._user), "--gid", str(self._group)]
        if _is_old(program):
            # It cannot limit a tmpfs, so shared memory counts as files.
            mounts = [*mounts, Mount("write", command.tmp, Path("/dev/shm"))]
        else:
            size = command.limits.memory_mb * MB // 4
            argv += ["--disable-userns", "--size", str(size), "--tmpfs", "/dev/shm"]
        for link, target in self._links.items():
            argv += ["--symlink", str(target), str(link)]
        staged = self._staged([mount.source for mount in mounts if mount.access != "cover"])
        for access, source, target in mounts:
            if access == "cover":
                argv += ["--tmpfs", str(target)]
            else:
                argv += [_FLAGS[access], staged.get(str(source), str(source)), str(target)]
        argv += ["--remount-ro", "/dev", "--remount-ro", "/"]
        # The process count is that of this sandbox's user namespace.
        argv += command.confined_entry(processes=command.limits.processes)
        return launch_and_supervise(argv, command, log, stop, user=UNPRIVILEGED_USER, staged=list(staged))

    def _staged(self, sources: Sequence[Path]) -> dict[str, str]:
        """Where the launcher puts each source that the unprivileged user could not reach."""
        if not self._is_root or all(map(_is_reachable, sources)):
            return {}
        moved = {str(s): None for s in sources if not _is_reachable(s) or s.is_relative_to(launch.STAGING)}
        return {source: f"{launch.STAGING}/{number}" for number, source in enumerate(moved)}


@cache
def _is_old(program: str) -> bool:
    """Before 0.8, as in Ubuntu 22.04 and RHEL 9."""
    return b"--disable-userns" not in subprocess.run([program, "--help"], capture_output=True).stdout


def _setting(name: str) -> str:
    with suppress(OSError):
        return (_SETTINGS / name).read_text().strip()
    return ""


def _is_reachable(path: Path) -> bool:
    return all(
        status.st_mode & stat.S_IXOTH
        or (status.st_gid == UNPRIVILEGED_USER and status.st_mode & stat.S_IXGRP)
        for status in map(Path.stat, path.resolve().parents)
    )
