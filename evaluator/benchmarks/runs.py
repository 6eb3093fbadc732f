"""A run file, checked to answer each question exactly once."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from evaluator.benchmarks import format_of
from evaluator.benchmarks.cells import whole
from evaluator.benchmarks.plain import Format
from evaluator.challenge.config import Task
from evaluator.errors import InputError, first_few
from evaluator.items import Answer, Item, Split
from evaluator.messages import Fix
from evaluator.tables.rows import LacksColumns, plain_name

_MOST_PROBLEMS = 1000


def read_run(
    task: Task,
    path: Path,
    items: Sequence[Item],
    *,
    unscored: Sequence[Item] = (),
    format_: Format | None = None,
) -> dict[str, Answer]:
    """The run need not answer `unscored`, nor the private split if it leaves that out whole."""
    everything = [*items, *unscored]
    kind, known = task.task_kind, {item.key for item in everything}
    predictions: dict[str, Answer] = {}
    problems: dict[str, list[str]] = {"repeats": [], "has unknown": []}
    format_ = format_ or format_of(task)
    for row, key, answer in format_.predictions(path, everything):
        key = key if key in known else whole(key)
        if key not in known and format_.has_joint_runs:
            continue
        if key in predictions or key not in known:
            found = problems["repeats" if key in predictions else "has unknown"]
            found.append(f"{key[:60]!r} ({row.place})")
            if len(found) > len(items) + _MOST_PROBLEMS:
                break
            continue
        try:
            predictions[key] = kind.with_details(kind.answer(answer, task.limits), row.cells, task.limits)
        except ValueError as error:
            raise row.error(f"the answer {error}") from None
    if not any(item.key in predictions for item in items if item.split == Split.PRIVATE):
        items = [item for item in items if item.split != Split.PRIVATE]
    problems["is missing"] = [repr(item.key) for item in items if item.key not in predictions]
    if any(problems.values()):
        parts = [f"It {verb} ids: {first_few(ids)}." for verb, ids in problems.items() if ids]
        raise InputError(
            f"{path.name} must answer each of the {len(items):,} questions once. {' '.join(parts)}"
        )
    return predictions


def read_both(
    task: Task, references: Path, run: Path, columns: Sequence[tuple[str, str]]
) -> tuple[list[Item], dict[str, Answer]]:
    """Each of `columns` is a role and its name, in whichever file has that."""
    named: dict[str, list[str]] = {}
    for role, name in columns:
        named.setdefault(role, []).append(plain_name(name))
    format_ = format_of(task, named)
    try:
        items = format_.references(references)
    except LacksColumns as error:
        raise InputError(str(error), " ", Fix.NAME_COLUMN.of(role=error.first)) from None
    try:
        with tempfile.TemporaryDirectory() as folder:
            run = task.task_kind.with_named_files(run, task.limits, Path(folder))
            answers = read_run(task, run, items, format_=format_)
    except LacksColumns as error:
        role = "key" if error.first in ("key", "id") else "prediction"
        raise InputError(str(error), " ", Fix.NAME_COLUMN.of(role=role)) from None
    if unknown := [name for _, name in columns if name and plain_name(name) not in format_.found_columns]:
        raise InputError(f"Neither file has a column called {unknown[0]!r}.")
    return items, answers
