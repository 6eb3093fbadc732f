"""Keeps a runner's caches within bounds."""

import math
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from evaluator.running import usage

GB = 10**9
# A shared model is read outside its lock, by jobs that may wait for a cluster this long.
_SHARED_KEPT_SECONDS = 7 * 24 * 3600


def mark_used(folder: Path) -> None:
    (folder / "used").touch()


@dataclass(frozen=True)
class Budget:
    most_bytes: float = math.inf
    least_free_bytes: float = 5 * GB

    def is_low(self, root: Path) -> bool:
        return shutil.disk_usage(root).free < self.least_free_bytes

    def trim(self, root: Path) -> None:
        """Empties the caches of teams and shared models, those unused for longest first."""
        excess = usage.disk_bytes([root]) - self.most_bytes if self.most_bytes < math.inf else 0
        marks = {}
        for mark in (*root.glob("*/teams/*/used"), *root.glob("shared/*/used")):
            with suppress(FileNotFoundError):
                marks[mark.parent] = mark.stat().st_mtime
        for folder in sorted(marks, key=marks.__getitem__):
            if excess <= 0 and not self.is_low(root):
                return
            if folder.parent.name == "shared" and time.time() - marks[folder] < _SHARED_KEPT_SECONDS:
                continue
            # A folder that is locked has a job at work in it.
            with suppress(Timeout), FileLock(folder / "lock", timeout=0):
                size = usage.disk_bytes([folder])
                # What vouches for a download goes before the download does.
                for part in [*folder.glob("ready"), *folder.glob("layers/*.ready"), *folder.iterdir()]:
                    if part.name != "lock":
                        usage.remove(part)
                excess = excess - size if size < math.inf else usage.disk_bytes([root]) - self.most_bytes
