"""Enters the model that model.json names. Nothing here needs changing."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Any

from engine.answering.agents import AgentEngine
from engine.answering.engine import Engine
from engine.answering.questions import Question, files_of, question_of
from engine.answering.scans import Pictures, data_url, load_scans
from engine.answering.settings import Settings

# Rename this file for another task.
OUTPUT = Path(f"predictions_{Path(__file__).stem.removeprefix('submission_task')}.json")

if __name__ == "__main__":
    settings = Settings(**json.loads(Path("model.json").read_text("utf-8-sig")))
    folder = Path(os.environ["MEDVQA_INPUT"])
    with (folder / "metadata.jsonl").open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    questions = [question_of(row, settings, files_of(row, settings)) for row in rows]

    def show(names: Any) -> Pictures:
        return load_scans([folder / name for name in names], settings.window)

    def start(question: Question) -> Any:
        from medvqa_agent import Conversation, opening
        from medvqa_tools import call_many, schemas, steps

        images = [data_url(picture) for picture in show(question.scan)]
        messages = opening(settings.system, question.prompt, images)
        return Conversation(messages, schemas, steps, partial(call_many, question.index))

    if "MEDVQA_TOOLS" in os.environ:
        batches = AgentEngine.load(settings).replies(questions, start)
    else:
        batches = Engine.load(settings).replies(questions, show)
    predictions = []
    for replies in batches:
        for position, reply in replies.items():
            predictions.append(
                {"index": rows[position]["index"], "answer": questions[position].answer(reply)}
            )
        print(f"{len(predictions)}/{len(rows)}")
    OUTPUT.write_text(json.dumps({"predictions": predictions}))
