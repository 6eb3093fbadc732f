"""Enters the model that model.json names. Nothing here needs changing."""

import json
import os
from pathlib import Path

from answering import Answerer, Settings, load_scans, prompt_for
from reading.chosen import answer_in

# Rename this file for another task.
OUTPUT = Path(f"predictions_{Path(__file__).stem.removeprefix('submission_task')}.json")

if __name__ == "__main__":
    settings = Settings(**json.loads(Path("model.json").read_text("utf-8-sig")))
    answerer, folder = Answerer(settings), Path(os.environ["MEDVQA_INPUT"])
    rows = [json.loads(line) for line in (folder / "metadata.jsonl").read_text("utf-8").splitlines()]
    predictions = []
    for start in range(0, len(rows), settings.batch_size):
        batch = rows[start : start + settings.batch_size]
        names = (row.get("file_names", [row["file_name"]]) for row in batch)
        images = [load_scans([folder / name for name in own], settings.window) for own in names]
        replies = answerer.reply(images, [prompt_for(row["question"], row.get("options")) for row in batch])
        predictions += [
            {"index": row["index"], "answer": answer_in(reply, row.get("options"))}
            for row, reply in zip(batch, replies, strict=True)
        ]
        print(f"{len(predictions)}/{len(rows)}")
    OUTPUT.write_text(json.dumps({"predictions": predictions}))
