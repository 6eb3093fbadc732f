"""The perturbations, on the values of one page: rows, columns, and perhaps colours."""

import io

import numpy as np
from PIL import Image
from scipy.ndimage import rotate

from evaluator.arrays import Floats

_JPEG_QUALITY = 12
# As shares of the range of the values.
_NOISE, _BRIGHTNESS = 0.06, 0.06
_CONTRASTS = (0.7, 1.3)
_DEGREES = (3, 7)


def perturbed(page: Floats, name: str, seed: int, darkest: float, brightest: float) -> Floats:
    """The same seed changes a picture, its exact values and a stack's other pages in the same way."""
    random, span = np.random.default_rng(seed), brightest - darkest or 1
    if name == "jpeg":
        shades = ((page - darkest) / span * 255).clip(0, 255).round()
        return np.asarray(page + (_recompressed(shades) - shades) / 255 * span)
    if name == "noise":
        # One value for all colours of a pixel, so that no hue changes.
        noise = random.normal(0, _NOISE * span, page.shape[:2])
        return page + (noise if page.ndim == 2 else noise[..., None])
    if name == "contrast":
        middle = darkest + span / 2
        gain, shift = random.choice(_CONTRASTS), random.choice([-1, 1]) * _BRIGHTNESS * span
        return np.asarray(middle + gain * (page - middle) + shift)
    return _turned(page, random.choice([-1, 1]) * random.uniform(*_DEGREES))


def _recompressed(shades: Floats) -> Floats:
    if shades.ndim == 3 and shades.shape[2] != 3:
        return np.dstack([_recompressed(channel) for channel in np.moveaxis(shades, 2, 0)])
    file = io.BytesIO()
    Image.fromarray(shades.astype(np.uint8)).save(file, "JPEG", quality=_JPEG_QUALITY)
    return np.asarray(Image.open(file), dtype=np.float64)


def _turned(page: Floats, degrees: float) -> Floats:
    """The page grows, so that nothing is cut off. Its new corners continue its border."""
    if page.ndim == 3:
        return np.dstack([_turned(channel, degrees) for channel in np.moveaxis(page, 2, 0)])
    border = np.median(np.concatenate([page[0], page[-1], page[:, 0], page[:, -1]]))
    return np.asarray(rotate(page, degrees, order=1, mode="grid-constant", cval=border))
