"""Media as scripts get it: pixels alone, under a name that depends on nothing else."""

import gzip
import hashlib
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from evaluator.media.pixels import bare_png
from evaluator.paths import write_whole

_PNG_MODES = {"L", "LA", "RGB", "RGBA", "I;16"}


def store_image(image: Image.Image, media: Path) -> str:
    """Store as PNG whatever it was: in real data sets the format tells where an image came from."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        image = Image.fromarray(np.asarray(image).clip(0, 65535).astype(np.uint16))
    if image.mode not in _PNG_MODES:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    if not (media / (name := _name_of(image))).exists():
        write_whole(media / name, bare_png(image, level=3))
    return name


def is_intact(path: Path) -> bool:
    """A stored file's name is the checksum of its content, whichever library compressed it."""
    try:
        if path.suffix == ".png":
            with Image.open(path, formats=["PNG"]) as image:
                return path.name == _name_of(image)
        with gzip.open(path) as volume:
            return path.name == hashlib.file_digest(volume, "sha256").hexdigest()[:32] + ".nii.gz"
    except (OSError, EOFError, SyntaxError, zlib.error):
        return False


def _name_of(image: Image.Image) -> str:
    return hashlib.sha256(f"{image.mode}{image.size}".encode() + image.tobytes()).hexdigest()[:32] + ".png"
