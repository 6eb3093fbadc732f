"""DeepTumorVQA's tools that show an organ. crops/ holds a picture named <scan>_<organ>.png for each."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import knowledge  # type: ignore[import-not-found]

_CROPS = sorted(Path("crops").glob("*.png"))
_LESION = re.compile(r"_(tumou?r|cyst|lesion|pdac|pnet)s?$")


def crop_organ(row: dict[str, Any], organ: str) -> dict[str, Any]:
    """Shows a close view of one organ in this CT. For a lesion, it shows the organ that has it.

    organ: one that list_available_crops names, such as liver or left_kidney
    """
    crops, wanted = _crops_of(row["image_id"]), "_".join(organ.lower().split())
    for name in (wanted, _LESION.sub("", wanted)):
        for spelling in _spellings(name):
            if spelling in crops:
                return {"image": crops[spelling], "organ_queried": organ, "organ_localized": spelling}
    return {"error": f"There is no view of {organ}.", "available_crops": list(crops)}


def list_available_crops(row: dict[str, Any]) -> dict[str, Any]:
    """Lists the organs of which this CT has a close view."""
    return {"available_crops": list(_crops_of(row["image_id"]))}


def lookup_medical_knowledge(row: dict[str, Any], query: str) -> Any:
    """Looks up clinical criteria, such as the thresholds of a grade or a stage.

    query: a few words on what is wanted, such as "fatty liver threshold"
    """
    return knowledge.look_up(query)


@cache
def _crops_of(scan: str) -> dict[str, Path]:
    return {path.stem.removeprefix(f"{scan}_"): path for path in _CROPS if path.name.startswith(f"{scan}_")}


def _spellings(name: str) -> list[str]:
    """The files say left_kidney where the masks say kidney_left, and name the pancreas in two ways."""
    return [
        name,
        "_".join(reversed(name.split("_"))),
        name.replace("pancreas", "pancreatic"),
        name.replace("pancreatic", "pancreas"),
    ]
