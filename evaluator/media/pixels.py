"""Any image as 8-bit RGB, which is what encoders and reviewers see."""

import io
from pathlib import Path
from typing import IO, cast

from PIL import Image

_PNG_START, _PLAIN_RGB = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", bytes([8, 2, 0, 0, 0])


def as_rgb(image: Image.Image) -> Image.Image:
    # Pillow's own conversion clips 16 bits to 8, which turns nearly every pixel white.
    if image.mode.startswith("I"):
        wide = image.convert("I")
        # Scanners often store 12 bits in 16.
        step = 16 if extremes(wide)[1] < 4096 else 256
        return wide.point(lambda value: value / step).convert("L").convert("RGB")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image.convert("RGB")


def extremes(band: Image.Image) -> tuple[float, float]:
    return cast(tuple[float, float], band.getextrema())


def open_rgb(source: Path | IO[bytes]) -> Image.Image:
    """For the PNG files that we stored ourselves."""
    with Image.open(source, formats=["PNG"]) as image:
        return as_rgb(image)


def bare_png(image: Image.Image, *, level: int = 1) -> bytes:
    """A new image from the pixels leaves EXIF, text chunks and colour profiles behind."""
    buffer = io.BytesIO()
    Image.frombytes(image.mode, image.size, image.tobytes()).save(buffer, "PNG", compress_level=level)
    return buffer.getvalue()


def is_bare_png(content: bytes, most_pixels: int) -> bool:
    """Whether it is laid out as `bare_png` writes RGB, so that nothing in it meets more than zlib."""
    if content[:16] != _PNG_START or content[24:29] != _PLAIN_RGB or content[-12:-4] != b"\0\0\0\0IEND":
        return False
    at = 33
    while content[at + 4 : at + 8] == b"IDAT":
        at += 12 + int.from_bytes(content[at : at + 4])
    pixels = int.from_bytes(content[16:20]) * int.from_bytes(content[20:24])
    return at == len(content) - 12 and 0 < pixels <= most_pixels
