"""A starter for answering questions. Change `answer`, and list its packages in requirements.txt."""

import json
import os
from pathlib import Path

from PIL import Image

# Rename this file for another task.
OUTPUT = Path(f"predictions_{Path(__file__).stem.removeprefix('submission_task')}.json")


def answer(images: list[Image.Image], question: str) -> str:
    """Your model goes here. Most questions have one image. Join labels with semicolons: "red; pink"."""
    if question.lower().startswith(("is ", "are ", "does ", "have ")):
        return "no"
    return "1" if question.lower().startswith("how many") else "none"


def main() -> None:
    folder = Path(os.environ["MEDVQA_INPUT"])
    predictions = []
    with (folder / "metadata.jsonl").open(encoding="utf-8") as rows:
        for row in map(json.loads, rows):
            images = [
                Image.open(folder / name).convert("RGB") for name in row.get("file_names", [row["file_name"]])
            ]
            predictions.append({"index": row["index"], "answer": answer(images, row["question"])})
    OUTPUT.write_text(json.dumps({"predictions": predictions}))
    print(f"Answered {len(predictions)} questions.")


if __name__ == "__main__":
    main()
