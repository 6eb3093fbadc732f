"""How much more a portal's disk can take."""

import shutil
from pathlib import Path

from evaluator.running.budget import GB
from evaluator.running.usage import disk_bytes

# A Space sees its host's disk, and is evicted once it has used this much of it.
SPACE_BYTES = 50 * GB


def free_bytes(data: Path, *, on_space: Path | None) -> float:
    """`on_space` is the folder that holds all that a Space writes."""
    free = shutil.disk_usage(data).free
    return min(free, max(0, SPACE_BYTES - disk_bytes([on_space]))) if on_space else free
