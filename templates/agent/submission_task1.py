"""A starter for an agent that calls the organizers' tools. Change `chat`; `medvqa validate` runs it."""

import base64
import json
import os
from functools import partial
from pathlib import Path
from typing import Any

# The portal and `medvqa validate` supply these two.
from medvqa_agent import Conversation, opening
from medvqa_tools import call_many, schemas, steps

# Rename this file for another task.
OUTPUT = Path(f"predictions_{Path(__file__).stem.removeprefix('submission_task')}.json")
SYSTEM = "Use the tools to learn about the case. Then answer briefly, or with the letter of an option."


def chat(messages: list[dict[str, Any]], tools: list[dict[str, Any]]) -> dict[str, Any]:
    """Your model goes here. `messages` and `tools` are OpenAI's, and the last turn offers no tools.

    Return calls to make, or else the answer as the content.
    """
    has_called = any(message["role"] == "tool" for message in messages)
    if tools and not has_called:
        tool = tools[0]["function"]
        wanted = tool["parameters"]["properties"].items()
        arguments = {name: described["enum"][0] for name, described in wanted if "enum" in described}
        return {"content": "", "tool_calls": [{"name": tool["name"], "arguments": arguments}]}
    has_options = "A. " in str(messages[1]["content"])
    return {"content": "A" if has_options else "no", "tool_calls": []}


def first_messages(row: dict[str, Any], folder: Path) -> list[dict[str, Any]]:
    options = [f"{letter}. {text}" for letter, text in (row.get("options") or {}).items()]
    pictures = [folder / row["file_name"]] if row.get("file_name", "").endswith(".png") else []
    urls = [f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}" for path in pictures]
    return opening(SYSTEM, "\n".join([row["question"], *options]), urls)


if __name__ == "__main__":
    folder = Path(os.environ["MEDVQA_INPUT"])
    predictions = []
    for row in map(json.loads, (folder / "metadata.jsonl").read_text("utf-8").splitlines()):
        calls = partial(call_many, row["index"])
        answer = Conversation(first_messages(row, folder), schemas, steps, calls).run(chat)
        predictions.append({"index": row["index"], "answer": answer})
    OUTPUT.write_text(json.dumps({"predictions": predictions}))
