"""A benchmark's questions, each with the file of its image."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from evaluator.benchmarks import format_of
from evaluator.challenge.config import Task
from evaluator.errors import InputError
from evaluator.importing.finder import Finder
from evaluator.importing.sources import Source, image_of, report_unreadable, source_rows, with_questions
from evaluator.items import Item, Split


@dataclass(frozen=True)
class Question:
    item: Item
    file: Path
    # How the line of predictions names it.
    identity: dict[str, object]


def read_questions(task: Task, source: Source, notes: list[str], *, most_images: int = 0) -> list[Question]:
    """Missing images stop it here, before a model has been loaded."""
    if "question" not in task.task_kind.columns:
        raise InputError(f"Task {task.number} is not one of answering questions.")
    format_, finder = format_of(task), Finder(source.root)
    rows = source_rows(source, format_, format_.columns(source.columns, whole=True))
    asked: Counter[str] = Counter()
    questions, missing = [], {}
    for row, item in with_questions(
        format_.items(rows, Split.PUBLIC, keep_columns=True), source, format_, notes
    ):
        if not isinstance(name := image_of(row), str):
            raise row.error("the image is inside the table, and must be a file under --data_root")
        if most_images and name not in asked and len(asked) >= most_images:
            continue
        asked[name] += 1
        try:
            file = finder.find(name)
        except InputError as error:
            missing[name] = str(error)
            continue
        key, q_index = (
            item.key.rsplit("/", 1) if "q_index" in row.cells and "/" in item.key else (item.key, asked[name])
        )
        is_absolute = PureWindowsPath(name).anchor or not file.is_relative_to(source.root)
        identity = {
            "id": int(key) if key.isdecimal() and key == str(int(key)) else key,
            "q_index": int(q_index),
            "image_path": file.name if is_absolute else file.relative_to(source.root).as_posix(),
        }
        # The GI format knows its rows by position alone.
        questions.append(
            Question(item, file, identity | ({"index": int(key)} if task.format == "gi" else {}))
        )
    report_unreadable(missing, source, notes, fix="Check --data_root")
    if not questions:
        raise InputError(f"{source.location} holds no question that can be asked.")
    return questions
