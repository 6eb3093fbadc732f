"""A starter for answering questions. Change `answer`, and list its packages in requirements.txt."""

import json
import os
from pathlib import Path

from PIL import Image

# Rename this file for another task.
OUTPUT = Path(f"predictions_{Path(__file__).stem.removeprefix('submission_task')}.json")


def answer(image: Image.Image, question: str) -> str:
    """Your model goes here. For several labels, join them with semicolons: "red; pink"."""
    if question.lower().startswith(("is ", "are ", "does ", "have ")):
        return "no"
    return "1" if question.lower().startswith("how many") else "none"


def main() -> None:
    folder = Path(os.environ["MEDVQA_INPUT"])
    predictions = []
    with (folder / "metadata.jsonl").open(encoding="utf-8") as rows:
        for row in map(json.loads, rows):
            with Image.open(folder / row["file_name"]) as image:
                predictions.append({"index": row["index"], "answer": answer(image, row["question"])})
    OUTPUT.write_text(json.dumps({"predictions": predictions}))
    print(f"Answered {len(predictions)} questions.")


if __name__ == "__main__":
    main()
