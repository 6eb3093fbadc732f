"""A run file, checked to answer each question exactly once."""

from collections.abc import Sequence
from pathlib import Path

from evaluator.benchmarks import format_of
from evaluator.challenge.config import Task
from evaluator.errors import InputError, first_few
from evaluator.items import Answer, Item, Split

_MOST_PROBLEMS = 1000


def read_run(
    task: Task, path: Path, items: Sequence[Item], *, unscored: Sequence[Item] = ()
) -> dict[str, Answer]:
    """The run need not answer `unscored`, nor the private split if it leaves that out whole."""
    everything = [*items, *unscored]
    kind, known = task.task_kind, {item.key for item in everything}
    predictions: dict[str, Answer] = {}
    problems: dict[str, list[str]] = {"repeats": [], "has unknown": []}
    for row, key, answer in format_of(task).predictions(path, everything):
        # A data frame writes whole numbers with a point.
        key = key if key in known else key.removesuffix(".0")
        if key in predictions or key not in known:
            found = problems["repeats" if key in predictions else "has unknown"]
            found.append(f"{key[:60]!r} ({row.place})")
            if len(found) > len(items) + _MOST_PROBLEMS:
                break
            continue
        try:
            predictions[key] = kind.answer(answer, task.limits)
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
