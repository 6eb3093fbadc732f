"""Any image as 8-bit RGB, which is what encoders and reviewers see."""

import io
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image


def as_rgb(image: Image.Image) -> Image.Image:
    # Pillow's own conversion clips 16 bits to 8, which turns nearly every pixel white.
    if image.mode.startswith("I"):
        values = np.asarray(image).clip(0, 65535)
        # Scanners often store 12 bits in 16.
        image = Image.fromarray((values >> (4 if values.max() < 4096 else 8)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image.convert("RGB")


def open_rgb(source: Path | IO[bytes]) -> Image.Image:
    """For the PNG files that we stored ourselves."""
    with Image.open(source, formats=["PNG"]) as image:
        return as_rgb(image)


def bare_png(image: Image.Image, *, level: int = 1) -> bytes:
    """A new image from the pixels leaves EXIF, text chunks and colour profiles behind."""
    buffer = io.BytesIO()
    Image.frombytes(image.mode, image.size, image.tobytes()).save(buffer, "PNG", compress_level=level)
    return buffer.getvalue()
