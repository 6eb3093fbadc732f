"""A benchmark's questions, each with its images."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from evaluator.answering.questions import view_of
from evaluator.benchmarks import format_of
from evaluator.benchmarks.image_cells import images_of
from evaluator.challenge.config import Task
from evaluator.errors import InputError
from evaluator.importing.sources import Source, report_unreadable, source_items
from evaluator.items import Item


@dataclass(frozen=True)
class SourceRow:
    item: Item
    images: tuple[Path | bytes, ...]
    # How the line of predictions names it.
    identity: dict[str, object]


def read_questions(task: Task, source: Source, notes: list[str], *, most_images: int = 0) -> list[SourceRow]:
    """Missing images stop it here, before a model has been loaded."""
    if "question" not in task.task_kind.columns:
        raise InputError(f"Task {task.number} is not one of answering questions.")
    if task.tools:
        raise InputError(f"Task {task.number} has tools. Run a model on it with challenge_evaluate --model.")
    finder, format_ = source.finder(), format_of(task)
    asked: Counter[tuple[str | bytes, ...]] = Counter()
    questions: list[SourceRow] = []
    missing = {}
    for row, item in source_items(task, source, notes, is_whole=True):
        names = tuple(images_of(row) or [f"(none in {row.place})"])
        if views := format_.views(item.image_key, source.root):
            view = view_of(list(views), task.gives if task.gives_one_view else task.asking.view)
            if task.track_of and task.gives_one_view and view != task.gives:
                missing[item.image_key] = f"it has no {task.gives}"
                continue
            names, item = (views[view],), item._replace(inputs={**item.inputs, "views": [view]})
        if most_images and names not in asked and len(asked) >= most_images:
            continue
        asked[names] += 1
        files: list[Path | bytes] = []
        for name in names:
            try:
                files.append(finder.find(name) if isinstance(name, str) else name)
            except InputError as error:
                missing[str(name)] = str(error)
        if len(files) < len(names):
            continue
        key, q_index = (
            item.key.rsplit("/", 1)
            if "q_index" in row.cells and "/" in item.key
            else (item.key, asked[names])
        )
        identity: dict[str, object] = {
            "id": int(key) if key.isdecimal() and key == str(int(key)) else key,
            "q_index": int(q_index),
            "image_path": _published(names[0], files[0], source.root),
        }
        # The GI format knows its rows by position alone.
        identity |= {"index": int(key)} if task.format == "gi" else {}
        questions.append(SourceRow(item, tuple(files), identity))
    report_unreadable(missing, source, notes, fix="Check --data_root.")
    if not questions:
        raise InputError(f"{source.location} holds no question that can be asked.")
    return questions


def _published(name: str | bytes, file: Path | bytes, root: Path) -> str:
    if isinstance(name, bytes) or isinstance(file, bytes):
        return ""
    is_absolute = PureWindowsPath(name).anchor or not file.is_relative_to(root)
    return file.name if is_absolute else file.relative_to(root).as_posix()
