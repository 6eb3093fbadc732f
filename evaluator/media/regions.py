"""Boxes, masks and heatmaps. A picture is packed as bare bytes, so that no image decoder meets it again."""

import base64
import binascii
import re
import zlib
from collections.abc import Sequence
from functools import reduce
from typing import Any

from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageMath, ImageOps

from evaluator.arrays import np
from evaluator.items import Evidence
from evaluator.media.pixels import as_rgb, extremes

MASK_SIDE, _HEATMAP_SIDE = 512, 128
# The size that it had, the size that it has, and its channels.
_PACKED = re.compile(r"(\d{1,5})x(\d{1,5}) (\d{1,3})x(\d{1,3})x([13]) ([\w+/=]+)")
# With no more values than this, a mask holds classes and not shades.
_MOST_CLASSES = 16
_JPEG_NOISE = 12
_COLOUR = (0, 255, 120)
_LINE_WIDTH = 2


def pack(image: Image.Image, kind: str) -> str:
    """With Pillow alone, like `unpack`, since the light install checks evidence too."""
    is_jpeg, image = image.format in ("JPEG", "MPO"), ImageOps.exif_transpose(image)
    if kind == "heatmap":
        small = as_rgb(image).resize(_fitted(image.size, _HEATMAP_SIDE), Image.Resampling.BOX)
        small = small.point(lambda value: value & 0xF8)
    else:
        small = _inside(image, is_jpeg=is_jpeg)
    content = base64.b64encode(zlib.compress(small.tobytes())).decode()
    return f"{image.width}x{image.height} {small.width}x{small.height}x{len(small.getbands())} {content}"


def _inside(mask: Image.Image, *, is_jpeg: bool) -> Image.Image:
    """1 where it is, and 0 elsewhere."""
    level = _level(mask)
    low, high = extremes(level)
    colours: Any = level.getcolors(_MOST_CLASSES) if mask.mode != "F" else None
    # A mask that has once been a JPEG file has several whites, and as many blacks.
    whites = [value for _, value in colours or () if 255 - _JPEG_NOISE <= value <= 255]
    if is_jpeg or len(whites) > 1:
        edge = max(high / 2, _JPEG_NOISE)
    elif mask.mode == "P" or colours:
        edge = low if low < high else 0
    else:
        edge = high / 2
    small = level.resize(_fitted(mask.size, MASK_SIDE), Image.Resampling.NEAREST).convert("F")
    inside: Image.Image = ImageMath.lambda_eval(lambda given: given["level"] > edge, level=small)
    return inside.convert("L")


def _level(mask: Image.Image) -> Image.Image:
    """The one band that tells inside from outside."""
    if "A" in mask.mode and len(set(extremes(alpha := mask.getchannel("A")))) > 1:
        return alpha
    if mask.mode == "P":
        return Image.frombytes("L", mask.size, mask.tobytes())
    if mask.mode.startswith("I"):
        return mask.convert("I")
    return mask if mask.mode in ("L", "F") else reduce(ImageChops.lighter, as_rgb(mask).split())


def is_packed(text: str) -> bool:
    return bool(_PACKED.fullmatch(text))


def unpack(text: str) -> tuple[tuple[int, int], memoryview]:
    """The size that it had, and its values. Raises `ValueError`."""
    found = _PACKED.fullmatch(text)
    if not found:
        raise ValueError("is not a packed picture")
    old_width, old_height, width, height, channels = sizes = list(map(int, found.groups()[:5]))
    try:
        content = zlib.decompressobj().decompress(base64.b64decode(found[6]), width * height * channels + 1)
    except (zlib.error, binascii.Error):
        content = b""
    if not all(sizes) or len(content) != width * height * channels:
        raise ValueError("is a damaged picture")
    return (old_width, old_height), memoryview(content).cast("B", (height, width, channels))


def covered(evidence: Sequence[Evidence], size: tuple[int, int]) -> Any:
    """What the boxes and masks cover of an image of that size. A mask is stretched over all of it."""
    width, height = grid = _fitted(size, MASK_SIDE)
    inside = np.zeros((height, width), bool)
    for kind, data in evidence:
        if not isinstance(data, str):
            left, top, right, bottom = np.rint(_corners(data, size, grid)).clip(0, max(grid)).astype(int)
            is_there = data[0] < data[2] and data[1] < data[3]
            # However small, it covers a pixel.
            inside[top : max(bottom, top + is_there), left : max(right, left + is_there)] = True
        elif kind == "mask":
            mask = Image.fromarray(np.asarray(unpack(data)[1])[..., 0])
            inside |= np.asarray(mask.resize(grid, Image.Resampling.NEAREST)) > 0
    return inside


def outlined(image: Image.Image, evidence: Sequence[Evidence], size: tuple[int, int]) -> Image.Image:
    """With a line round each box and mask, outside it, so that what it marks keeps its colours.

    `size` is the one that boxes are given in. All teams' evidence is drawn alike.
    """
    shown = image.convert("RGB")
    masks = [piece for piece in evidence if piece.type == "mask"]
    boxes = [[piece] for piece in evidence if not isinstance(piece.data, str)]
    for pieces in filter(None, (masks, *boxes)):
        region = Image.fromarray(covered(pieces, size).astype(np.uint8) * 255)
        region = region.resize(shown.size, Image.Resampling.NEAREST)
        widened = region.filter(ImageFilter.MaxFilter(2 * _LINE_WIDTH + 1))
        # Where a region reaches the image's edge, its line has to run inside it.
        ImageDraw.Draw(region).rectangle(
            (0, 0, shown.width - 1, shown.height - 1), outline=0, width=_LINE_WIDTH
        )
        shown.paste(_COLOUR, mask=ImageChops.subtract(widened, region))
    return shown


def heatmaps_over_grey(image: Image.Image, evidence: Sequence[Evidence]) -> list[Image.Image]:
    """One picture with all heatmaps, or none. It is grey beneath, so no colour passes for the tissue's."""
    heatmaps = [data for kind, data in evidence if kind == "heatmap" and isinstance(data, str)]
    shown = image.convert("L").convert("RGB")
    for data in heatmaps:
        values = np.asarray(unpack(data)[1])
        heat = np.broadcast_to(values, (*values.shape[:2], 3))
        is_grey = (heat[..., :1] == heat).all()
        heat = np.dstack([heat[..., 0], heat[..., 0] // 2, 0 * heat[..., 0]]) if is_grey else heat
        shown = Image.blend(shown, Image.fromarray(heat).resize(shown.size, Image.Resampling.BILINEAR), 0.45)
    return [shown] if heatmaps else []


def is_in_shares(box: Sequence[float]) -> bool:
    """Of the image's width and height, as many models give it. In pixels it would be one in the corner."""
    return 0 < max(box) <= 1


def _corners(box: Sequence[float], size: tuple[int, int], shown_size: tuple[int, int]) -> Any:
    """Of a box in an image of `size`, when that is shown at another."""
    scale = shown_size if is_in_shares(box) else np.divide(shown_size, size)
    return np.array(box) * np.tile(scale, 2)


def _fitted(size: tuple[int, int], side: int) -> tuple[int, int]:
    scale = min(1, side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
