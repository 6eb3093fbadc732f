"""An exact limit on a stage's memory, where systemd has delegated a cgroup to this service."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

from evaluator.running import usage

_ROOT, _OWN = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


@cache
def delegated() -> Path | None:
    """Its processes move down a level, since a group with processes can hand no controller on."""
    with suppress(OSError):
        paths = [line[4:] for line in _OWN.read_text().splitlines() if line.startswith("0::/")]
        if (
            not paths
            or "memory" not in ((group := _ROOT / paths[0]) / "cgroup.controllers").read_text().split()
        ):
            return None
        members = set(map(int, (group / "cgroup.procs").read_text().split()))
        ours = {os.getpid(), *(child.pid for child in usage.descendants(os.getpid()))}
        # A terminal's group is its user's too, but holds the shell.
        if not _is_handed_over(group) or members - ours:
            return None
        (group / "runner").mkdir(exist_ok=True)
        for member in members:
            (group / "runner/cgroup.procs").write_text(str(member))
        (group / "cgroup.subtree_control").write_text("+memory")
        return group
    return None


@contextmanager
def memory_group(most_bytes: int) -> Iterator[Path | None]:
    parent = delegated()
    if not parent:
        yield None
        return
    group = parent / f"stage-{uuid4().hex}"
    group.mkdir()
    try:
        (group / "memory.max").write_text(str(most_bytes))
        (group / "memory.oom.group").write_text("1")
        swap = group / "memory.swap.max"
        if swap.exists():
            swap.write_text("0")
        yield group
    finally:
        _remove(group)


def ran_out(group: Path) -> bool:
    """At its own limit. Kills are also counted when the whole machine runs out."""
    events = dict(line.split() for line in (group / "memory.events").read_text().splitlines())
    return int(events["oom"]) > 0 and int(events["oom_kill"]) > 0


def _is_handed_over(group: Path) -> bool:
    if os.geteuid():
        return group.stat().st_uid == os.geteuid()
    return any(name.endswith(".delegate") for name in os.listxattr(group))


def _remove(group: Path) -> None:
    # Killed processes stay in it for a moment.
    for _ in range(100):
        with suppress(OSError):
            group.rmdir()
            return
        time.sleep(0.01)
