"""Enters the model that model.json names. Nothing here needs changing."""

import json
import os
from pathlib import Path

from engine.answering.engine import Engine
from engine.answering.questions import files_of, question_of
from engine.answering.scans import Pictures, load_scans
from engine.answering.settings import Settings

# Rename this file for another task.
OUTPUT = Path(f"predictions_{Path(__file__).stem.removeprefix('submission_task')}.json")

if __name__ == "__main__":
    settings = Settings(**json.loads(Path("model.json").read_text("utf-8-sig")))
    folder = Path(os.environ["MEDVQA_INPUT"])
    with (folder / "metadata.jsonl").open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    questions = [question_of(row, settings, files_of(row, settings)) for row in rows]

    def show(names: tuple[str, ...]) -> Pictures:
        return load_scans([folder / name for name in names], settings.window)

    predictions = []
    for replies in Engine.load(settings).replies(questions, show):
        for position, reply in replies.items():
            predictions.append(
                {"index": rows[position]["index"], "answer": questions[position].answer(reply)}
            )
        print(f"{len(predictions)}/{len(rows)}")
    OUTPUT.write_text(json.dumps({"predictions": predictions}))
