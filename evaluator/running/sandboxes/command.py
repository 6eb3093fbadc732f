"""One stage's command, with all that it may see and use."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evaluator.errors import Failed, Reason
from evaluator.limits import MB, Limits
from evaluator.running.gpus import Gpu

GUEST = Path(__file__).resolve().parents[1] / "guest"
# The interpreter behind our own virtual environment, whose packages participants do not get.
PYTHON = Path(sys.executable).resolve()
INIT = [str(PYTHON), "-I", "-S", str(GUEST / "init.py")]


@dataclass(frozen=True)
class Pin:
    repo_id: str
    commit: str
    folder: Path


@dataclass(frozen=True)
class Command:
    """Folders have the same path inside as outside, so an environment works wherever it was built.

    No folder that is named here may lie inside a writable one: it could be swapped for a link.
    """

    argv: Sequence[str | Path]
    cwd: Path
    tmp: Path
    seconds: float
    limits: Limits
    env: Mapping[str, str] = field(default_factory=dict)
    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    # Readable folders, each with the writable folder that starts as a view of it.
    views: Mapping[Path, Path] = field(default_factory=dict)
    # Writable folders, each with a second path at which it is also seen, if the sandbox mounts folders.
    aliases: Mapping[Path, Path] = field(default_factory=dict)
    pins: Sequence[Pin] = ()
    # None for no network at all.
    hosts: Sequence[str] | None = None
    gpus: Sequence[Gpu] = ()
    # Whether it runs the organizers' tools. Where no mount keeps commands apart, those have another user.
    runs_tools: bool = False

    def entry(self, *, env: Mapping[str, str], rlimits: Mapping[str, int], relay: bool) -> list[str]:
        plan = {
            "argv": self.argv,
            "cwd": self.cwd,
            "env": {
                "LANG": "C.UTF-8",
                "PATH": "/usr/local/bin:/usr/bin:/bin",
                "CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in self.gpus),
                **self.env,
                **env,
            },
            "views": list(self.views.items()),
            "pins": [(pin.repo_id, pin.commit, pin.folder) for pin in self.pins],
            "rlimits": rlimits,
            "relay": relay,
        }
        return [str(PYTHON), "-I", "-S", str(GUEST / "entry.py"), json.dumps(plan, default=str)]

    def confined_entry(self, *, processes: int | None, tether: str = "") -> list[str]:
        # RLIMIT_AS breaks CUDA.
        rlimits = {"RLIMIT_FSIZE": self.limits.disk_mb * MB, "RLIMIT_CORE": 0}
        rlimits |= {"RLIMIT_NPROC": processes} if processes else {}
        entry = self.entry(env={"USER": "participant"}, rlimits=rlimits, relay=self.hosts is not None)
        return [*INIT, tether or "-", *entry]

    def out_of_memory(self) -> Failed:
        return Failed(Reason.OUT_OF_MEMORY, f"All processes together may use {self.limits.memory_mb:,} MB.")


@dataclass(frozen=True)
class Ended:
    status: int
    # Time since the last download, which an offline run will not repeat.
    busy_seconds: float
    # None without a GPU.
    used_gpu: bool | None = None
    gpu_mb: int = 0
    went_online: bool = False
    refused_hosts: Sequence[str] = ()
    unreachable_hosts: Sequence[str] = ()
    # Where a cluster chose the device: its name, and how long the command waited for it.
    device: str = ""
    waited_seconds: float = 0
