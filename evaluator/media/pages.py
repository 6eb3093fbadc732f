"""One plane of a file: its values, and the 8-bit picture that shows them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

MOST_PAGES = 5000
_MOST_BYTES = 4 << 30
_MOST_SAMPLED = 1 << 22
Window = tuple[float, float]


class Page(NamedTuple):
    # Rows, columns and, for colour, channels.
    values: Any
    shown: Image.Image


def check_size(pages: int, height: int, width: int, bytes_a_pixel: int) -> None:
    """Before decoding, since a small file can unpack to any size."""
    most = 2 * (Image.MAX_IMAGE_PIXELS or height * width)
    if height * width > most:
        raise ValueError(f"it has {height * width:,} pixels, and the limit is {most:,}")
    if pages > MOST_PAGES:
        raise ValueError(f"it has more than {MOST_PAGES:,} pages or frames")
    if pages * height * width * bytes_a_pixel > _MOST_BYTES:
        raise ValueError(f"its pixels take more than {_MOST_BYTES >> 30} GB")


def natural_window(planes: Sequence[Any]) -> Window:
    """For a file that names none. Its pages share it, so that they can be compared."""
    if all(plane.dtype == np.uint8 for plane in planes):
        return 0, 255
    finite = [plane[np.isfinite(plane)] for plane in planes]
    finite = [values for values in finite if values.size]
    if not finite:
        return 0, 1
    low, high = min(float(page.min()) for page in finite), max(float(page.max()) for page in finite)
    step = 1 + sum(values.size for values in finite) // _MOST_SAMPLED
    sample = np.concatenate([values[::step] for values in finite]).astype(np.float64)
    # Padding is one value far below all others.
    rest = sample[sample > low]
    if rest.size and 0 < np.ptp(rest) < (rest.min() - low) / 4:
        sample, low = rest, float(rest.min())
    bulk_low, bulk_high = np.percentile(sample, [0.5, 99.5]).tolist()
    # A few hot pixels would leave all else one shade.
    if 0 < bulk_high - bulk_low < (high - low) / 8:
        low, high = bulk_low, bulk_high
    # Within a usual range that the values fill well, one image stays darker than another.
    top = next((top for top in (1, 255, 4095, 65535) if low >= 0 and high <= top), 0)
    if top and (high == low or high - low >= top / 4):
        return 0, top
    return (low, high) if high > low else (low - abs(low), low + abs(low))


def rendered(values: Any, window: Window, *, is_inverted: bool = False) -> Image.Image:
    low, high = window
    with np.errstate(all="ignore"):
        return from_shades((values.astype(np.float64) - low) / (high - low), is_inverted=is_inverted)


def from_shades(shades: Any, *, is_inverted: bool = False) -> Image.Image:
    """0 is black and 1 is white. What is not a number is black."""
    shades = np.nan_to_num(1 - shades if is_inverted else shades, nan=0).clip(0, 1)
    return Image.fromarray(np.rint(shades * 255).astype(np.uint8))


def flattened(image: Image.Image, alpha: Image.Image) -> Image.Image:
    """Pillow's `convert` drops transparency, and so shows whatever colour lies under it."""
    seen = np.asarray(image.convert("L"))[np.asarray(alpha) > 127]
    is_dark_drawing = seen.size and np.percentile(seen, 90) < 64
    ground = Image.new(image.mode, image.size, "white" if is_dark_drawing else "black")
    return Image.composite(image, ground, alpha)


def is_opacity(channel: Any) -> bool:
    """Writers also put zeros there, or a fourth plane of data, and nothing would then be seen."""
    return bool(channel.max() >= _opaque(channel) / 2)


def _opaque(channel: Any) -> int:
    return int(np.iinfo(channel.dtype).max) if channel.dtype.kind in "iu" else 1


def plain_pages(
    planes: Sequence[Any], window: Window | None = None, *, is_inverted: bool = False
) -> list[Page]:
    """Each plane is grey or RGB, and a further channel is its opacity."""
    parts = [_colour_and_alpha(plane) for plane in planes]
    window = window or natural_window([colour for colour, _ in parts])
    pages = []
    for plane, (colour, alpha) in zip(planes, parts, strict=True):
        shown = rendered(colour, window, is_inverted=is_inverted)
        if alpha is not None and is_opacity(alpha):
            shown = flattened(shown, rendered(alpha, (0, _opaque(alpha))))
        pages.append(Page(plane, shown))
    return pages


def oriented(page: Page, orientation: int) -> Page:
    """By the number that EXIF and TIFF share."""
    if not 2 <= orientation <= 8:
        return page

    def turn(values: Any) -> Any:
        values = values.swapaxes(0, 1) if orientation > 4 else values
        return values[
            :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1
        ]

    return Page(turn(page.values), Image.fromarray(turn(np.asarray(page.shown))))


def with_square_pixels(page: Page, aspect: float) -> Page:
    """`aspect` is a pixel's height over its width. The picture is stretched, and the values are not."""
    if not 1.02 < max(aspect, 1 / aspect if aspect > 0 else 0) < 20:
        return page
    width, height = page.shown.size
    size = (width, round(height * aspect)) if aspect > 1 else (round(width / aspect), height)
    return page._replace(shown=page.shown.resize(size, Image.Resampling.BICUBIC))


def _colour_and_alpha(plane: Any) -> tuple[Any, Any]:
    if plane.ndim == 2 or plane.shape[2] == 3:
        return plane, None
    if plane.shape[2] not in (2, 4):
        raise ValueError(f"it has {plane.shape[2]} channels")
    return plane[..., 0] if plane.shape[2] == 2 else plane[..., :3], plane[..., -1]
