"""Unix sockets whose paths may be longer than a socket's address, which has about 100 bytes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_ADDRESS = 100


@contextmanager
def address_of(path: str) -> Iterator[str]:
    """A long path is reached through its folder's descriptor."""
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield path
        return
    folder = os.open(os.path.dirname(path), getattr(os, "O_PATH", os.O_RDONLY))
    try:
        yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"
    finally:
        os.close(folder)
