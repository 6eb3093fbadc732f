"""Keeps a runner's caches within bounds."""

import logging
import math
import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from evaluator.running import usage

GB = 10**9
# In a team's folder, the commits that may be final.
KEPT = "kept"
# In a cache's folder, the file that vouches for the rest.
READY = "ready"
_FOR_FINAL_RUNS = (KEPT, "models", "used")
_logger = logging.getLogger(__name__)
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
        """Empties the caches of teams and shared models, those unused for longest first.

        What a final run needs goes last, and only when the disk is nearly full.
        """
        excess = usage.disk_bytes([root]) - self.most_bytes if self.most_bytes < math.inf else 0
        marks = {}
        for mark in (*root.glob("*/teams/*/used"), *root.glob("shared/*/used")):
            with suppress(FileNotFoundError):
                marks[mark.parent] = mark.stat().st_mtime
        oldest_first = sorted(marks, key=marks.__getitem__)
        for folder in oldest_first:
            if excess <= 0 and not self.is_low(root):
                return
            if folder.parent.name == "shared" and time.time() - marks[folder] < _SHARED_KEPT_SECONDS:
                continue
            freed = _empty(folder, spare=_FOR_FINAL_RUNS if any(folder.glob(f"{KEPT}/*/*")) else ())
            excess = excess - freed if math.isfinite(freed) else usage.disk_bytes([root]) - self.most_bytes
        for folder in oldest_first:
            if (folder / KEPT).exists() and self.is_low(root):
                _logger.warning("The disk is nearly full, so the commits kept in %s are dropped.", folder)
                _empty(folder)


def _empty(folder: Path, *, spare: Collection[str] = ()) -> float:
    """Returns the bytes that were freed. A folder that is locked has a job at work in it."""
    with suppress(Timeout), FileLock(folder / "lock", timeout=0):
        size = usage.disk_bytes([folder])
        # What vouches for a download goes before the download does.
        if KEPT not in spare and (folder / KEPT).exists():
            (folder / KEPT).rename(folder / uuid4().hex)
        for part in [*folder.glob(READY), *folder.glob("layers/*.ready"), *folder.iterdir()]:
            if part.name != "lock" and part.name not in spare:
                usage.remove(part)
        return size - usage.disk_bytes([folder])
    return 0
