"""NIfTI volumes as scripts get them: voxels, geometry and scaling, and nothing else of the header."""

import gzip
import hashlib
import math
from pathlib import Path
from typing import Any

import nibabel

from evaluator.paths import write_whole

SUFFIXES = (".nii", ".nii.gz")
_MOST_BYTES = 4 << 30


def store_volume(path: Path, media: Path) -> str:
    source: Any = nibabel.load(path, mmap=False)
    if math.prod(source.shape) * source.get_data_dtype().itemsize > _MOST_BYTES:
        raise ValueError(f"its voxels take more than {_MOST_BYTES >> 30} GB")
    # A new image leaves descriptions, names and extensions behind. The voxels are not rescaled.
    clean: Any = nibabel.Nifti1Image(
        source.dataobj.get_unscaled(), source.affine, dtype=source.get_data_dtype()
    )
    # Libraries differ in which of the two they go by, and SimpleITK refuses a sheared sform without a qform.
    if source.header["qform_code"] or source.header["sform_code"]:
        clean.set_qform(*source.get_qform(coded=True))
        clean.set_sform(*source.get_sform(coded=True))
    clean.header.set_zooms(source.header.get_zooms())
    clean.header.set_xyzt_units(*source.header.get_xyzt_units())
    clean.header.set_slope_inter(source.dataobj.slope, source.dataobj.inter)
    content = clean.to_bytes()
    name = hashlib.sha256(content).hexdigest()[:32] + ".nii.gz"
    if not (media / name).exists():
        write_whole(media / name, gzip.compress(content, compresslevel=1, mtime=0))
    return name
