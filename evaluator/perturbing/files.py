"""A changed copy of a stored picture, array, volume or video, in the same format."""

import gzip
import io
import re
from pathlib import Path
from typing import Any

import av
import nibabel
import numpy as np
from PIL import Image

from evaluator.items import ARRAY_SUFFIX, VIDEO_SUFFIX
from evaluator.media.pixels import bare_png
from evaluator.perturbing.names import RECIPE
from evaluator.perturbing.values import perturbed

# Metal or a dead pixel must not set how strong a change is.
_USUAL_RANGE = (0.5, 99.5)


def changed_file(path: Path, recipe: str) -> bytes:
    found = re.fullmatch(RECIPE, recipe)
    assert found
    name, seed = found[1], int(found[2])
    if path.name.endswith(".nii.gz"):
        return _changed_volume(path, name, seed)
    if path.suffix == VIDEO_SUFFIX:
        return _changed_video(path, name, seed)
    if path.suffix == ARRAY_SUFFIX:
        values, file = np.load(path), io.BytesIO()
        np.save(file, _changed_page(values, name, seed, _range_of(values)))
        return file.getvalue()
    with Image.open(path, formats=["PNG"]) as image:
        return bare_png(changed_picture(image, name, seed), level=3)


def changed_picture(image: Image.Image, name: str, seed: int) -> Image.Image:
    values = np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))
    return Image.fromarray(_changed_page(values, name, seed, (0, 255)))


def _range_of(values: Any) -> tuple[float, float]:
    finite = values[np.isfinite(values)].astype(np.float32)
    if not finite.size:
        return 0, 0
    darkest, brightest = np.percentile(finite, _USUAL_RANGE)
    if darkest == brightest:
        # Nearly all of it is background.
        darkest, brightest = finite.min(), finite.max()
    return float(darkest), float(brightest)


def _changed_page(values: Any, name: str, seed: int, shades: tuple[float, float]) -> Any:
    changed = perturbed(np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0), name, seed, *shades)
    if not np.issubdtype(values.dtype, np.integer):
        return changed.astype(values.dtype)
    limits = np.iinfo(values.dtype)
    whole = changed.round().clip(limits.min, limits.max).astype(values.dtype)
    # A flat page can come through unchanged, and a table of checksums would then still know it.
    if np.array_equal(whole, values):
        whole[0, 0] ^= 1
    return whole


def _changed_volume(path: Path, name: str, seed: int) -> bytes:
    """Slice by slice, along its third axis, with its scaling and its spacing."""
    source: Any = nibabel.load(path, mmap=False)
    voxels = np.asarray(source.dataobj.get_unscaled())
    slices, shades = np.moveaxis(voxels.reshape(*voxels.shape[:2], -1), 2, 0), _range_of(voxels)
    changed = np.dstack([_changed_page(page, name, seed, shades) for page in slices])
    changed = changed.reshape(*changed.shape[:2], *voxels.shape[2:])
    volume: Any = nibabel.Nifti1Image(changed, source.affine, source.header)
    volume.header.set_slope_inter(source.dataobj.slope, source.dataobj.inter)
    return gzip.compress(volume.to_bytes(), compresslevel=1, mtime=0)


def _changed_video(path: Path, name: str, seed: int) -> bytes:
    file = io.BytesIO()
    with av.open(str(path)) as source, av.open(file, "w", format="mp4") as target:
        track = source.streams.video[0]
        # Without loss, so that only the perturbation changes it.
        stream: Any = target.add_stream("libx264", rate=track.average_rate or 10, options={"qp": "0"})
        for number, frame in enumerate(source.decode(track)):
            page = _changed_page(frame.to_ndarray(format="rgb24"), name, seed, (0, 255))
            if number == 0:
                stream.height, stream.width, stream.pix_fmt = page.shape[0], page.shape[1], "yuv444p"
            target.mux(stream.encode(av.VideoFrame.from_ndarray(page, format="rgb24")))
        target.mux(stream.encode())
    return file.getvalue()
