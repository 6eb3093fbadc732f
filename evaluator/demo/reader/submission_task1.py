"""Answers the demo's questions from the pixels. `model.json` sets how closely it looks."""

import json
import os
from pathlib import Path

import numpy as np
from PIL import Image

HUES = {"red": (2, -1, -1), "yellow": (1.2, 0.8, -2), "green": (-1, 2, -1), "blue": (-1.3, -0.7, 2)}
ROWS, COLUMNS = ("upper", "middle", "lower"), ("left", "center", "right")


def read(path: Path, side: int, contrast: int) -> dict[str, str]:
    """The answers, each under a word of its question."""
    pixels = np.asarray(Image.open(path).convert("RGB").resize((side, side), Image.Resampling.BOX), float)
    coloured = np.ptp(pixels, axis=2) > contrast
    lesions = []
    step = side // 3
    for row, column in np.ndindex(3, 3):
        cell = np.s_[row * step : (row + 1) * step, column * step : (column + 1) * step]
        if coloured[cell].any():
            tint = pixels[cell][coloured[cell]].mean(axis=0)
            colour = list(HUES)[int(np.argmax(np.array(list(HUES.values())) @ tint))]
            lesions.append((int(coloured[cell].sum()), colour, f"{ROWS[row]}-{COLUMNS[column]}"))
    _, colour, place = max(lesions, default=(0, "none", "none"))
    return {
        "instrument": "yes" if (pixels.min(axis=2) > 160).any() else "no",
        "single": ("none", "single", "multiple")[min(len(lesions), 2)],
        "present": "; ".join(sorted({lesion[1] for lesion in lesions})) or "none",
        "What colour": colour,
        "Where": place,
        "How many": str(len(lesions)),
    }


def main() -> None:
    model = json.loads(Path("model.json").read_text())
    folder = Path(os.environ["MEDVQA_INPUT"])
    rows = [json.loads(line) for line in (folder / "metadata.jsonl").read_text().splitlines()]
    seen = {name: read(folder / name, **model) for name in {row["file_name"] for row in rows}}
    predictions = [
        {"index": row["index"], "answer": answer}
        for row in rows
        for word, answer in seen[row["file_name"]].items()
        if word in row["question"]
    ]
    Path("predictions_1.json").write_text(json.dumps({"predictions": predictions}))
    print(f"Answered {len(predictions)} questions on {len(seen)} images.")


if __name__ == "__main__":
    main()
