"""A starter for multiple choice. Change `choose`, and list the packages that it needs in requirements.txt."""

import json
import os
from pathlib import Path

from PIL import Image

# Rename this file for another task.
OUTPUT = Path(f"predictions_{Path(__file__).stem.removeprefix('submission_task')}.json")


def choose(images: list[Image.Image], question: str, options: dict[str, str]) -> str:
    """Your model goes here. Return the bare letter: official readers misread replies such as "Answer: C"."""
    return min(options)


if __name__ == "__main__":
    folder = Path(os.environ["MEDVQA_INPUT"])
    rows = map(json.loads, (folder / "metadata.jsonl").read_text("utf-8").splitlines())
    predictions = []
    for row in rows:
        images = [
            Image.open(folder / name).convert("RGB") for name in row.get("file_names", [row["file_name"]])
        ]
        predictions.append({"index": row["index"], "answer": choose(images, row["question"], row["options"])})
    OUTPUT.write_text(json.dumps({"predictions": predictions}))
