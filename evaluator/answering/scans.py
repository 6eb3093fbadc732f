"""The pictures that a model is shown of an image, a stack, a video or a volume."""

import base64
import io
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

Pictures = Sequence[Image.Image]
# Gives the pictures of a question's `scan`.
Show = Callable[[Any], Pictures]

_SLICES_A_SIDE = 3
_SLICE_PIXELS = 336
# Fat and air lie below this in a CT. An MRI or a PET has no such values.
_CT_REACHES_BELOW = -100


def load_scans(paths: Sequence[Path], window: Sequence[float]) -> list[Image.Image]:
    """Of a long stack or a video, evenly spaced pages."""
    return [_load(paths[page], window) for page in _spread(len(paths), min(len(paths), _SLICES_A_SIDE**2))]


def data_url(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=3)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def tiled(images: Sequence[Image.Image]) -> Image.Image:
    """For a model that takes one image."""
    if len(images) == 1:
        return images[0]
    columns = math.ceil(math.sqrt(len(images)))
    sheet = Image.new("RGB", (columns * _SLICE_PIXELS, math.ceil(len(images) / columns) * _SLICE_PIXELS))
    for number, image in enumerate(images):
        corner = number % columns * _SLICE_PIXELS, number // columns * _SLICE_PIXELS
        sheet.paste(ImageOps.pad(image, (_SLICE_PIXELS,) * 2), corner)
    return sheet


def _load(path: Path, window: Sequence[float]) -> Image.Image:
    if path.name.endswith(".nii.gz"):
        return _slices(path, window)
    with Image.open(path) as image:
        return image.convert("RGB")


def _slices(path: Path, window: Sequence[float]) -> Image.Image:
    """Evenly spaced axial slices from head to foot, of each volume in the file, tiled for any model."""
    import nibabel
    import numpy as np

    image: Any = nibabel.as_closest_canonical(nibabel.load(path))
    voxels = np.atleast_3d(image.get_fdata(dtype=np.float32))
    voxels = voxels.reshape(*voxels.shape[:3], -1)
    volumes = _spread(voxels.shape[3], min(voxels.shape[3], _SLICES_A_SIDE**2))
    depths = _spread(voxels.shape[2], _SLICES_A_SIDE**2 // len(volumes))[::-1]
    stacks = [np.nan_to_num(voxels[::-1, ::-1, depths, volume].T, posinf=0, neginf=0) for volume in volumes]
    is_ct = min(stack.min() for stack in stacks) < _CT_REACHES_BELOW
    level, width = window
    pictures = []
    for stack in stacks:
        darkest, brightest = (level - width / 2, level + width / 2) if is_ct else _own_range(stack)
        shades = ((stack - darkest) / (brightest - darkest)).clip(0, 1)
        pictures += [Image.fromarray((plane * 255).astype(np.uint8)).convert("RGB") for plane in shades]
    return tiled(pictures)


def _own_range(stack: Any) -> tuple[float, float]:
    """An MRI has no fixed scale. Its background and its few brightest voxels must not set the contrast."""
    import numpy as np

    darkest = float(stack.min())
    tissue = stack[stack > darkest]
    return darkest, float(np.percentile(tissue, 99.5)) if tissue.size else darkest + 1


def _spread(total: int, count: int) -> list[int]:
    return [int(total * (number + 0.5) / count) for number in range(count)]
