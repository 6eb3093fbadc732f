"""The child process that decodes a script's images and writes their bare pixels to numbered files.

Whatever else a file held, such as text that would tell a reviewer its team, is left behind.
"""

import io
import json
import resource
import signal
import sys
from pathlib import Path

from PIL import Image

from evaluator.errors import Failed, Reason
from evaluator.kinds.faults import Fault
from evaluator.kinds.untrusted import read_untrusted
from evaluator.limits import MB, Limits
from evaluator.media.pixels import as_rgb, bare_png
from evaluator.media.regions import pack

_SECONDS_AN_IMAGE = 60
_LEAST_SIDE = 16
_MEMORY_BYTES_A_PIXEL = 64


def _clean(path: Path, kind: str, limits: Limits) -> bytes:
    content = read_untrusted(path, most_bytes=limits.image_pixels * 8 + MB)
    try:
        with Image.open(io.BytesIO(content), formats=["PNG", "JPEG"]) as image:
            size = f"{path.name} is {image.width:,} by {image.height:,} pixels"
            if image.width * image.height > limits.image_pixels:
                raise Failed(
                    Reason.OUTPUT_TOO_LARGE, f"{size}, and the limit is {limits.image_pixels:,} in all."
                )
            if kind != "image":
                return pack(image, kind).encode()
            # Encoders scale the short side up, which would blow a thin strip up to gigabytes.
            if min(image.size) < _LEAST_SIDE or max(image.size) > 8 * min(image.size):
                rule = f"A side must have {_LEAST_SIDE} or more, and be at most 8 times the other."
                raise Fault.IMAGE_SHAPE.failed(f"{size}. {rule}")
            pixels = as_rgb(image)
    except (OSError, ValueError, SyntaxError, MemoryError):
        raise Fault.IMAGE_DAMAGED.failed(f"{path.name} is damaged, or is not a PNG image.") from None
    return bare_png(pixels)


def _if_this_ends(error: Failed) -> None:
    print(error.failure.reason, " ".join(error.failure.detail.split()), file=sys.stderr, flush=True)


def main() -> int:
    plan = json.loads(Path("plan.json").read_text())
    limits, written = Limits(**plan["limits"]), 0
    Image.MAX_IMAGE_PIXELS = None
    if sys.platform == "linux":
        most = 1024 * MB + _MEMORY_BYTES_A_PIXEL * limits.image_pixels
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
    for number, (name, kind) in enumerate(plan["names"].items()):
        _if_this_ends(Fault.IMAGE_DAMAGED.failed(f"{name} could not be decoded within the limits."))
        signal.alarm(_SECONDS_AN_IMAGE)
        try:
            content = _clean(Path(plan["folder"], name), kind, limits)
            written = written + len(content)
            if written > limits.output_mb * MB:
                raise Failed(Reason.OUTPUT_TOO_LARGE, f"As PNG the images may take {limits.output_mb:,} MB.")
        except Failed as error:
            _if_this_ends(error)
            return 1
        Path(str(number)).write_bytes(content)
    return 0


if __name__ == "__main__":
    sys.exit(main())
