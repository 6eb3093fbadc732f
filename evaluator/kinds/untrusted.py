"""Reading a file that participant code has made."""

import errno
import json
import os
import re
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from evaluator.errors import Failed, Reason
from evaluator.kinds.faults import Fault
from evaluator.limits import MB, Limits
from evaluator.media.pixels import is_bare_png

PACKAGE = Path(__file__).resolve().parents[1]


def read_untrusted(path: Path, *, most_bytes: int) -> bytes:
    """Read a regular file. A link could point at the answers, and a FIFO would block for ever.

    Only the last part of `path` is guarded, so its folder must be one that the sandbox could not replace.
    """
    not_regular = Fault.NOT_A_FILE.failed(f"{path.name} must be a readable, regular file, not a link.")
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


class Decoder:
    """Decodes in a child process, so that a decoder which hangs or blows up takes only that with it."""

    def __init__(self, folder: Path | None = None) -> None:
        # Where there is room for all the images.
        self.folder = folder

    def decode(self, images: Path, names: Mapping[str, str], limits: Limits) -> Iterator[tuple[str, bytes]]:
        """`names` says what each file is. What comes back is checked, in case the child was taken over."""
        with tempfile.TemporaryDirectory(prefix="decoding-", dir=self.folder) as scratch:
            Path(scratch).chmod(0o755)
            out = Path(scratch, "out")
            out.mkdir()
            plan = {"folder": str(images), "names": names, "limits": limits.model_dump()}
            (out / "plan.json").write_text(json.dumps(plan))
            status, said = self._run(["-P", "-m", "evaluator.kinds.decoding"], images, out, limits)
            if status:
                raise _last_report(said)
            room = limits.output_mb * MB
            for number, (name, kind) in enumerate(names.items()):
                content = read_untrusted(out / str(number), most_bytes=room)
                (out / str(number)).unlink()
                if not (is_bare_png(content, limits.image_pixels) if kind == "image" else content.isascii()):
                    raise Fault.IMAGE_DAMAGED.failed(f"{name} could not be decoded.")
                room -= len(content)
                yield name, content

    def _run(self, arguments: Sequence[str], images: Path, out: Path, limits: Limits) -> tuple[int, str]:
        env = {"PYTHONPATH": str(PACKAGE.parent), "OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run([sys.executable, *arguments], cwd=out, env=env, capture_output=True)
        return done.returncode, done.stderr.decode(errors="replace")


def _last_report(said: str) -> Failed:
    reports = re.findall(r"(?m)^(output_invalid|output_too_large) (.*)", said)
    if not reports:
        return Failed(Reason.PLATFORM_ERROR, "The images could not be checked.")
    return Failed(Reason(reports[-1][0]), reports[-1][1])
