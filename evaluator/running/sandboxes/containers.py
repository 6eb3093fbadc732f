"""Apptainer and Docker, for hosts without user namespaces.

Their image is empty, and this machine's system files are mounted into it. So no registry is needed, the
GPU's driver is the host's own, and environments are the same as under bubblewrap.
"""

import csv
import hashlib
import io
import os
import shutil
import subprocess
import tarfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from uuid import uuid4

import psutil

from evaluator.errors import Failed, Reason
from evaluator.limits import MB
from evaluator.running import usage
from evaluator.running.log import Log
from evaluator.running.sandboxes.base import Confining, Mount
from evaluator.running.sandboxes.command import Command
from evaluator.running.sandboxes.supervision import launch_and_supervise, supervise

_APPTAINER = (
    "--quiet exec --containall --no-init --no-eval --no-privs --net --network none --hostname sandbox "
    "--no-mount home,cwd,tmp,hostfs,bind-paths --pwd /"
)
_DOCKER = (
    "run --rm --interactive --pull never --network none --read-only --cap-drop ALL --hostname sandbox "
    "--security-opt no-new-privileges --log-driver none --oom-score-adj 1000 --init=false"
)
_KILLED, _DOCKERS_OWN = 137, 125


class Apptainer(Confining):
    title, program = "Apptainer", "apptainer"

    def fix(self) -> str:
        return "Without user namespaces it needs its setuid build, the package apptainer-suid."

    def _run(self, command: Command, mounts: Sequence[Mount], log: Log, stop: threading.Event) -> int:
        # Its own /dev/shm has 64 MB, too little for a data loader.
        mounts = [*mounts, Mount("write", command.tmp, Path("/dev/shm"))]
        program = shutil.which(self.program) or self.program
        argv, root = [program, *_APPTAINER.split()], command.tmp.with_name("image")
        if self._is_root:
            argv += ["--security", f"uid:{self._user}", "--security", f"gid:{self._group}"]
        try:
            for name in ("proc", "sys", "dev", "tmp", "etc", "var/tmp"):
                (root / name).mkdir(parents=True)
            for link, target in self._links.items():
                (root / link.name).symlink_to(target)
            for mount in (mount for mount in mounts if mount.access != "system"):
                argv += ["--mount", _bind(self._prepared(mount, root, command.tmp))]
            # Without a user namespace the limit counts all of this user's threads.
            processes = command.limits.processes + _threads_of(self._user)
            argv += [str(root), *command.confined_entry(processes=processes)]
            env = {"PATH": f"{Path(program).parent}:{os.defpath}", "APPTAINER_CONFIGDIR": str(self._state)}
            return launch_and_supervise(argv, command, log, stop, env=env)
        finally:
            usage.remove(root)

    def _prepared(self, mount: Mount, root: Path, tmp: Path) -> Mount:
        """It makes no mount point itself where the kernel gives it no overlay."""
        point = root / mount.target.relative_to("/")
        _make_point(mount, point)
        if mount.target.is_relative_to("/tmp") and mount.target != Path("/tmp"):
            _make_point(mount, tmp / mount.target.relative_to("/tmp"))
        return mount._replace(source=point) if mount.access == "cover" else mount


class Docker(Confining):
    title, program = "Docker", "docker"

    def fix(self) -> str:
        return "Its engine must run on this machine, and this user must be in the group docker."

    def _run(self, command: Command, mounts: Sequence[Mount], log: Log, stop: threading.Event) -> int:
        limits, name = command.limits, f"medvqa-{uuid4().hex}"
        argv = [self.program, *_DOCKER.split(), f"--name={name}", f"--user={self._user}:{self._group}"]
        argv += [f"--{flag}={max(limits.memory_mb, 6) * MB}" for flag in ("memory", "memory-swap")]
        argv += [f"--shm-size={limits.memory_mb * MB // 4}", f"--pids-limit={limits.processes}"]
        for mount in (mount for mount in mounts if mount.access != "system"):
            if mount.access == "device":
                argv += ["--device", str(mount.source)]
            else:
                is_cover = mount.access == "cover"
                argv += [
                    "--mount",
                    _fields("type=tmpfs", f"dst={mount.target}") if is_cover else _bind(mount),
                ]
        entry = command.confined_entry(processes=None, tether=name)
        argv += [self._image, *entry]
        status = supervise(argv, command, log, stop, env=os.environ, measure=True, tether=name)
        if status in (_KILLED, _DOCKERS_OWN):
            # This raises if it was the engine that stopped.
            self._ask("image", "inspect", self._image)
        if status == _KILLED:
            raise command.out_of_memory()
        return status

    @cached_property
    def _image(self) -> str:
        content = io.BytesIO()
        with tarfile.open(fileobj=content, mode="w") as archive:
            for link, target in self._links.items():
                member = tarfile.TarInfo(link.name)
                member.type, member.linkname = tarfile.SYMTYPE, str(target)
                archive.addfile(member)
        name = f"medvqa-empty:{hashlib.sha256(content.getvalue()).hexdigest()[:12]}"
        if not self._ask("images", "--quiet", name):
            self._ask("import", "-", name, content=content.getvalue())
        return name

    def _ask(self, *arguments: str, content: bytes = b"") -> bytes:
        try:
            done = subprocess.run([self.program, *arguments], input=content, capture_output=True, timeout=60)
        except subprocess.TimeoutExpired:
            raise Failed(Reason.SANDBOX_UNAVAILABLE, "Docker is not answering.") from None
        if done.returncode:
            vars(self).pop("_image", None)
            raise Failed(Reason.SANDBOX_UNAVAILABLE, done.stderr.decode(errors="replace").strip()[-300:])
        return done.stdout.strip()


def _make_point(mount: Mount, point: Path) -> None:
    (point if mount.source.is_dir() else point.parent).mkdir(parents=True, exist_ok=True)
    point.touch()


def _bind(mount: Mount) -> str:
    frozen = ["readonly"] if mount.access in ("read", "cover") else []
    return _fields("type=bind", f"source={mount.source}", f"destination={mount.target}", *frozen)


def _fields(*fields: str) -> str:
    """Both read a mount as a line of CSV."""
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields)
    return line.getvalue()


def _threads_of(user: int) -> int:
    count = 0
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            count += process.num_threads() if process.uids().real == user else 0
    return count
