"""Media as scripts get it: pixels alone, under a name that depends on nothing else."""

import hashlib
import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from evaluator.paths import write_whole

_PNG_MODES = {"L", "LA", "RGB", "RGBA", "I;16"}


def store_image(image: Image.Image, media: Path) -> str:
    """Store as PNG whatever it was: in real data sets the format tells where an image came from."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        image = Image.fromarray(np.asarray(image).clip(0, 65535).astype(np.uint16))
    if image.mode not in _PNG_MODES:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    pixels = image.tobytes()
    name = hashlib.sha256(f"{image.mode}{image.size}".encode() + pixels).hexdigest()[:32] + ".png"
    if not (media / name).exists():
        buffer = io.BytesIO()
        # A new image from the pixels leaves EXIF, text chunks and colour profiles behind.
        Image.frombytes(image.mode, image.size, pixels).save(buffer, "PNG", compress_level=3)
        write_whole(media / name, buffer.getvalue())
    return name
