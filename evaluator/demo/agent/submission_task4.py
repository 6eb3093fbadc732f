"""Answers the demo's questions through the tools. `model.json` sets how many lesions it measures."""

import json
import os
from pathlib import Path

from medvqa_tools import call, call_many  # type: ignore[import-not-found]


def answer(index: int, question: str, most_measured: int) -> str:
    count = call(index, "count_lesions")["lesions"]
    if "How many" in question:
        return str(count)
    calls = [("measure_lesion", {"number": number + 1}) for number in range(min(count, most_measured))]
    return str(max((result["width_mm"] for result in call_many(index, calls)), default=0))


def main() -> None:
    model = json.loads(Path("model.json").read_text())
    lines = (Path(os.environ["MEDVQA_INPUT"]) / "metadata.jsonl").read_text().splitlines()
    predictions = [
        {"index": row["index"], "answer": answer(row["index"], row["question"], **model)}
        for row in map(json.loads, lines)
    ]
    Path("predictions_4.json").write_text(json.dumps({"predictions": predictions}))


if __name__ == "__main__":
    main()
