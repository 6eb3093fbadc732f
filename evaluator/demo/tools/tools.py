"""Tools for the demo's drawings. lesions.json has the width of each lesion, by the image's name."""

import json
from pathlib import Path
from typing import Any

_WIDTHS = json.loads(Path("lesions.json").read_text())


def count_lesions(row: dict[str, Any]) -> dict[str, Any]:
    """Counts the lesions in the scan."""
    return {"lesions": len(_WIDTHS[row["image_id"]])}


def measure_lesion(row: dict[str, Any], number: int) -> dict[str, Any]:
    """Measures one lesion.

    number: from 1 to the number of lesions
    """
    widths = _WIDTHS[row["image_id"]]
    if not 1 <= number <= len(widths):
        return {"error": f"There is no lesion {number}. The scan has {len(widths)}."}
    return {"width_mm": widths[number - 1]}
