"""A starter for CT, as slices or NIfTI volumes, with or without options. Change `answer`."""

import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from PIL import Image

# Rename this file for another task.
OUTPUT = Path(f"predictions_{Path(__file__).stem.removeprefix('submission_task')}.json")


# A scan's questions come one after another, so it is read once.
@lru_cache(maxsize=1)
def load(*paths: Path) -> Any:
    """A volume in Hounsfield units, or a slice's values. Several are stacked along a first axis."""
    parts = []
    for path in paths:
        if path.name.endswith(".nii.gz"):
            parts.append(nibabel.Nifti1Image.from_filename(path).get_fdata(dtype=np.float32))
        else:
            parts.append(np.load(path) if path.suffix == ".npy" else np.asarray(Image.open(path)))
    return parts[0] if len(parts) == 1 else np.stack(parts)


def files_of(row: dict[str, Any]) -> list[str]:
    """The exact values, where a picture does not hold them."""
    pictures = row.get("file_names", [row["file_name"]])
    arrays = row.get("array_names", [row.get("array_name")] * len(pictures))
    files = [array or picture for array, picture in zip(arrays, pictures, strict=True)]
    # `views` names what follows in `file_names`: a volume, a slice, and then a video's frames.
    return files[:1] if len(row.get("views") or ()) > 1 else files


def answer(scan: Any, row: dict[str, Any]) -> str:
    """Your model goes here. `row` has the question and, where known, spacing, shape, sex and age."""
    if row.get("options"):
        return str(min(row["options"]))
    return f"{scan.mean():.1f}" if "HU" in row["question"] else "No"


if __name__ == "__main__":
    folder = Path(os.environ["MEDVQA_INPUT"])
    rows = map(json.loads, (folder / "metadata.jsonl").read_text("utf-8").splitlines())
    predictions = [
        {"index": row["index"], "answer": answer(load(*map(folder.joinpath, files_of(row))), row)}
        for row in rows
    ]
    OUTPUT.write_text(json.dumps({"predictions": predictions}))
