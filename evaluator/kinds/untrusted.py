"""Reading a file that participant code has made."""

import errno
import os
import stat
from pathlib import Path

from evaluator.errors import Failed, Reason


def read_untrusted(path: Path, *, most_bytes: int) -> bytes:
    """Read a regular file. A link could point at the answers, and a FIFO would block for ever.

    Only the last part of `path` is guarded, so its folder must be one that the sandbox could not replace.
    """
    not_regular = Failed(Reason.OUTPUT_INVALID, f"{path.name} must be a readable, regular file, not a link.")
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENXIO, errno.EACCES):
            raise not_regular from None
        raise
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise not_regular
        if status.st_size > most_bytes:
            raise Failed(
                Reason.OUTPUT_TOO_LARGE,
                f"{path.name} has {status.st_size:,} bytes, and the limit is {most_bytes:,}.",
            )
        with open(descriptor, "rb", closefd=False) as file:
            return file.read(most_bytes)
    finally:
        os.close(descriptor)
