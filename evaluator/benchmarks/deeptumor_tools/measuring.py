"""DeepTumorVQA's tools that segment and measure. cache.json holds their results for each scan."""

import json
from pathlib import Path
from typing import Any, Literal

import knowledge  # type: ignore[import-not-found]

_SCANS = json.loads(Path("cache.json").read_bytes())["cache"]
_Measurement = Literal[
    "volume_cm3",
    "mean_hu",
    "max_diameter_mm",
    "lesion_count",
    "largest_lesion_volume_cm3",
    "largest_lesion_diameter_cm",
]


def segment_organ(row: dict[str, Any], target: str) -> dict[str, Any]:
    """Segments an organ or a kind of lesion in this CT, and tells whether it was found.

    target: such as liver, spleen, pancreas, kidney_left, kidney_right, liver_tumor or kidney_cyst
    """
    targets = _SCANS.get(row["image_id"], {}).get("segment", {})
    if _plain(target) not in targets:
        return {
            "error": f"There is no mask of {target}.",
            "mask_found": False,
            "available_targets": list(targets),
        }
    return _without_names(targets[_plain(target)], row)


def measure(row: dict[str, Any], target: str, measurement_type: _Measurement) -> dict[str, Any]:
    """Measures an organ or a kind of lesion in this CT.

    target: as for segment_organ
    """
    measurements = _SCANS.get(row["image_id"], {}).get("measure", {}).get(_plain(target), {})
    if measurement_type not in measurements:
        return {"error": f"There is no {measurement_type} of {target}."}
    return _without_names(measurements[measurement_type], row)


def lookup_medical_knowledge(row: dict[str, Any], query: str) -> Any:
    """Looks up clinical criteria, such as the thresholds of a grade or a stage.

    query: a few words on what is wanted, such as "fatty liver threshold"
    """
    return knowledge.look_up(query)


def _plain(target: str) -> str:
    return "_".join(target.lower().split())


def _without_names(result: dict[str, Any], row: dict[str, Any]) -> dict[str, Any]:
    """The scan's name would let a script look the published answer up."""
    return {key: value for key, value in result.items() if row["image_id"] not in str(value)}
