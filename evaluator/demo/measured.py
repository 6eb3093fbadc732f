"""The demo's task with tools. Its cases have no image, only the widths of their lesions."""

import json
from pathlib import Path

import numpy as np

from evaluator.challenge.folder import Challenge
from evaluator.items import Item, Split
from evaluator.paths import write_whole

MEASURED = 4
_CASES = {Split.SAMPLE: 4, Split.PUBLIC: 40, Split.PRIVATE: 40}


def write_measured_task(challenge: Challenge) -> None:
    """Only if the challenge file has the task, and its tools are not there yet."""
    toolbox = next((task.toolbox for task in challenge.config.tasks if task.number == MEASURED), None)
    if toolbox is None or toolbox.exists:
        return
    random, widths_of = np.random.default_rng([challenge.config.seed, MEASURED]), {}
    for split, cases in _CASES.items():
        items = []
        for name in (f"{split}-{number}" for number in range(cases)):
            widths_of[name] = widths = random.integers(4, 20, random.integers(1, 5)).tolist()
            items += [
                _item(name, split, "count", "How many lesions are there?", len(widths)),
                _item(name, split, "width", "How wide is the largest lesion, in mm?", max(widths)),
            ]
        challenge.write_split(MEASURED, split, items)
    write_whole(toolbox.folder / "lesions.json", json.dumps(widths_of).encode())
    write_whole(toolbox.folder / toolbox.file, (Path(__file__).parent / "tools/tools.py").read_bytes())


def _item(case: str, split: Split, question_type: str, question: str, answer: int) -> Item:
    return Item(
        key=f"{case}-{question_type}",
        image_key=case,
        split=split,
        inputs={"question": question},
        references=(str(answer),),
        groups={"question_type": (question_type,)},
    )
