"""Says where the demo's largest lesion is, and shows it. `model.json` sets how faint a one it sees."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

ROWS, COLUMNS = ("upper", "middle", "lower"), ("left", "center", "right")


def explain(path: Path, contrast: int) -> dict[str, Any]:
    pixels = np.asarray(Image.open(path).convert("RGB").filter(ImageFilter.MedianFilter(3)), float)
    coloured, step = np.ptp(pixels, axis=2) > contrast, len(pixels) // 3
    areas = coloured[: 3 * step, : 3 * step].reshape(3, step, 3, step).sum(axis=(1, 3))
    if not areas.any():
        return {"answer": "none", "explanation": "The organ is grey throughout.", "confidence": 0.8}
    row, column = divmod(int(areas.argmax()), 3)
    ys, xs = np.nonzero(coloured[row * step : (row + 1) * step, column * step : (column + 1) * step])
    corners = np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]) + np.tile([column, row], 2) * step
    second, largest = np.sort(areas, axis=None)[-2:].tolist()
    place = f"{ROWS[row]}-{COLUMNS[column]}"
    return {
        "answer": place,
        "explanation": f"A coloured spot of {largest} pixels is in the {place}. No other has over {second}.",
        "confidence": round(1 - second / largest / 3, 2),
        "evidence": [{"type": "box", "data": corners.tolist()}],
    }


if __name__ == "__main__":
    model, folder = json.loads(Path("model.json").read_text()), Path(os.environ["MEDVQA_INPUT"])
    rows = map(json.loads, (folder / "metadata.jsonl").read_text().splitlines())
    predictions = [{"index": row["index"], **explain(folder / row["file_name"], **model)} for row in rows]
    Path("predictions_3.json").write_text(json.dumps({"predictions": predictions}))
