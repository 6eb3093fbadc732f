"""The folders that scripts read, and the map from their `index` back to keys."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.items import Item, Split
from evaluator.kinds import KINDS


@dataclass(frozen=True)
class InputSet:
    checksum: str
    folder: Path
    # The key of each row, by index. It never leaves the portal.
    keys: tuple[str, ...]


@dataclass(frozen=True)
class TaskInputs:
    sample: InputSet
    hidden: InputSet


def prepare_inputs(challenge: Challenge, task: Task, cache: Path) -> TaskInputs:
    challenge.require_splits(task.number)
    return TaskInputs(
        sample=prepare_sample(challenge, task, cache),
        hidden=_prepare(challenge, task, challenge.hidden_items(task.number), cache),
    )


def prepare_sample(challenge: Challenge, task: Task, cache: Path) -> InputSet:
    if not (items := challenge.items(task.number, Split.SAMPLE)):
        raise InputError(f"Task {task.number} has no sample split to rehearse on.")
    return _prepare(challenge, task, items, cache)


def _prepare(challenge: Challenge, task: Task, items: Sequence[Item], cache: Path) -> InputSet:
    kind = KINDS[task.kind]

    def place(item: Item) -> tuple[str, str]:
        # Only what a script sees anyway decides the order, so the order tells it nothing.
        image = _digest([challenge.config.seed, item.media])
        return image, _digest([image, kind.visible(item, task.extra_columns, task.limits)])

    placed = sorted(((place(item), item) for item in items), key=lambda pair: pair[0])
    checksum = _digest([(position, item.key) for position, item in placed])[:32]
    ordered = [item for _, item in placed]
    folder = cache / checksum
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(cache / f"{checksum}.lock"):
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            kind.write_inputs(
                ordered,
                extra_columns=task.extra_columns,
                limits=task.limits,
                media=challenge.media,
                folder=partial,
            )
            partial.rename(folder)
    return InputSet(checksum, folder, tuple(item.key for item in ordered))


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
