"""Every image in small, with its size. Decoding is slow, so they are kept."""

import hashlib
import io
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from evaluator.answering.scans import load_scans
from evaluator.answering.settings import Asking
from evaluator.challenge.folder import Challenge
from evaluator.paths import home, write_whole

SIDE, COLOUR_SIDE = 32, 4
# Raise it when a scan is pictured in another way.
_VERSION = 2


class Thumbnail(NamedTuple):
    size: tuple[int, int]
    # Brightness, and then the two planes of colour.
    values: Any


def thumbnails(challenge: Challenge, task: int, names: Sequence[str]) -> dict[str, Thumbnail]:
    """Of those that are on this disk. A stored name is a checksum, so none goes stale."""
    folder = hashlib.sha256(bytes(challenge.folder)).hexdigest()[:16]
    path = home() / "thumbnails" / f"{folder}-{task}-{_VERSION}.npz"
    known: dict[str, Thumbnail] = {}
    with suppress(OSError, ValueError, zipfile.BadZipFile), np.load(path) as stored:
        kept = map(Thumbnail, map(tuple, stored["sizes"].tolist()), stored["values"])
        known = dict(zip(stored["names"].tolist(), kept, strict=True))

    def make(name: str) -> Thumbnail:
        (image,) = load_scans([challenge.media / name], Asking.window)[:1]
        # Lanczos makes a large image and its resized copy end up alike, which a box does not.
        light, *colours = (
            image.resize((SIDE, SIDE), Image.Resampling.LANCZOS, reducing_gap=4).convert("YCbCr").split()
        )
        planes = light, *(plane.reduce(SIDE // COLOUR_SIDE) for plane in colours)
        return Thumbnail(image.size, np.concatenate([np.asarray(plane).ravel() for plane in planes]))

    if new := [name for name in names if name not in known and (challenge.media / name).exists()]:
        with ThreadPoolExecutor(4) as pool:
            known.update(zip(new, pool.map(make, new), strict=True))
        sizes, values = zip(*known.values(), strict=True)
        buffer = io.BytesIO()
        np.savez(buffer, names=list(known), sizes=sizes, values=values)
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_whole(path, buffer.getvalue())
    return {name: known[name] for name in names if name in known}
