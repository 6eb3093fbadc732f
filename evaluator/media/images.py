"""Media as scripts get it: pixels alone, under a name that depends on nothing else."""

import gzip
import hashlib
import io
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from evaluator.items import ARRAY_SUFFIX
from evaluator.media.pages import Page
from evaluator.media.pixels import bare_png
from evaluator.paths import write_whole


def store_image(image: Image.Image, media: Path) -> str:
    """Store as PNG whatever it was: in real data sets the format tells where an image came from."""
    name = _name_of(image)
    if not (media / name).exists():
        write_whole(media / name, bare_png(image, level=3))
    return name


def store_page(page: Page, media: Path) -> tuple[str, ...]:
    """Its picture, and then its values unless the picture has them all."""
    picture, values = store_image(page.shown, media), page.values
    if values.dtype == np.uint8 and np.array_equal(values, np.asarray(page.shown)):
        return (picture,)
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(values, values.dtype.newbyteorder("<")))
    name = hashlib.sha256(buffer.getbuffer()).hexdigest()[:32] + ARRAY_SUFFIX
    if not (media / name).exists():
        write_whole(media / name, buffer.getvalue())
    return picture, name


def is_blank(path: Path) -> bool:
    """Of one colour, as the first slices of many scans are."""
    if path.suffix != ".png" or not path.exists():
        return False
    with Image.open(path, formats=["PNG"]) as image:
        pixels = np.asarray(image)
        return bool((pixels == pixels[0, 0]).all())


def is_intact(path: Path) -> bool:
    """A stored file's name is the checksum of its content, whichever library compressed it."""
    try:
        if path.suffix == ".png":
            with Image.open(path, formats=["PNG"]) as image:
                return path.name == _name_of(image)
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            return path.name.partition(".")[0] == hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except (OSError, EOFError, SyntaxError, zlib.error):
        return False


def _name_of(image: Image.Image) -> str:
    return hashlib.sha256(f"{image.mode}{image.size}".encode() + image.tobytes()).hexdigest()[:32] + ".png"
