"""Reading a file that participant code has made."""

import errno
import json
import os
import stat
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from evaluator.errors import Failed, Reason
from evaluator.limits import Limits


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


def decoded_in_child(folder: Path, names: Mapping[str, str], limits: Limits) -> bytes:
    """A zip file. `names` says what each file is. A decoder that hangs or blows up takes only the child."""
    plan = {"folder": str(folder), "names": names, "limits": limits.model_dump()}
    done = subprocess.run(
        [sys.executable, "-P", "-m", "evaluator.kinds.decoding"],
        input=json.dumps(plan).encode(),
        capture_output=True,
        env={"PYTHONPATH": str(Path(__file__).resolve().parents[2]), "OPENBLAS_NUM_THREADS": "1"},
    )
    if done.returncode == 0:
        return done.stdout
    reports = [json.loads(line) for line in done.stderr.splitlines() if line.startswith(b"{")]
    if not reports:
        raise Failed(Reason.PLATFORM_ERROR, "The images could not be checked.")
    raise Failed(Reason(reports[-1]["reason"]), reports[-1]["detail"])
