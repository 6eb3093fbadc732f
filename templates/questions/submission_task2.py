"""A starter for generating questions. Change `ask`, and list its packages in requirements.txt."""

import json
import os
from pathlib import Path

from PIL import Image

# Rename this file for another task.
OUTPUT = Path(f"predictions_{Path(__file__).stem.removeprefix('submission_task')}.json")


def ask(images: list[Image.Image]) -> list[str]:
    """Your model goes here. Return one or more questions about the case, which mostly has one image."""
    return ["What abnormality is seen in the image?"]


if __name__ == "__main__":
    folder = Path(os.environ["MEDVQA_INPUT"])
    rows = map(json.loads, (folder / "metadata.jsonl").read_text("utf-8").splitlines())
    predictions = []
    for row in rows:
        images = [
            Image.open(folder / name).convert("RGB") for name in row.get("file_names", [row["file_name"]])
        ]
        predictions.append({"index": row["index"], "answer": ask(images)})
    OUTPUT.write_text(json.dumps({"predictions": predictions}))
