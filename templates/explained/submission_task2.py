"""A starter for explained answers. Change `explain`, and list its packages in requirements.txt."""

import json
import os
from pathlib import Path
from typing import Any

from PIL import Image

# Rename this file for another task.
OUTPUT = Path(f"predictions_{Path(__file__).stem.removeprefix('submission_task')}.json")


def explain(images: list[Image.Image], question: str) -> dict[str, Any]:
    """Your model goes here. Evidence is in the first image, and may also be a PNG file that you write:

    {"type": "mask", "data": "visuals/0.png"}, or the same with "heatmap".
    """
    width, height = images[0].size
    return {
        "answer": "no",
        "explanation": "Nothing unusual is seen in the middle of the image.",
        "confidence": 0.5,
        "evidence": [{"type": "box", "data": [width / 4, height / 4, width * 3 / 4, height * 3 / 4]}],
    }


if __name__ == "__main__":
    folder = Path(os.environ["MEDVQA_INPUT"])
    predictions = []
    for row in map(json.loads, (folder / "metadata.jsonl").read_text("utf-8").splitlines()):
        names = row.get("file_names", [row["file_name"]])
        images = [Image.open(folder / name).convert("RGB") for name in names]
        predictions.append({"index": row["index"], **explain(images, row["question"])})
    OUTPUT.write_text(json.dumps({"predictions": predictions}))
