"""The folders that scripts read, and the map from their `index` back to keys."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.items import Item, Split
from evaluator.kinds import KINDS
from evaluator.kinds.manifest import Manifest


@dataclass(frozen=True)
class InputSet:
    checksum: str
    folder: Path
    # The key of each row, by index. It never leaves the portal.
    keys: tuple[str, ...]
    manifest: Manifest
    media: Path

    def lay_out(self) -> Path:
        return self.manifest.lay_out(self.folder, self.media)


@dataclass(frozen=True)
class TaskInputs:
    sample: InputSet
    hidden: InputSet


def plan_inputs(challenge: Challenge, task: Task, cache: Path) -> TaskInputs:
    """It writes nothing, and needs no media."""
    challenge.require_splits(task.number)
    sample, hidden = challenge.items(task.number, Split.SAMPLE), challenge.hidden_items(task.number)
    return TaskInputs(_plan(challenge, task, sample, cache), _plan(challenge, task, hidden, cache))


def prepare_inputs(challenge: Challenge, task: Task, cache: Path) -> TaskInputs:
    inputs = plan_inputs(challenge, task, cache)
    inputs.sample.lay_out()
    inputs.hidden.lay_out()
    return inputs


def prepare_sample(challenge: Challenge, task: Task, cache: Path) -> InputSet:
    (sample := _plan(challenge, task, challenge.items(task.number, Split.SAMPLE), cache)).lay_out()
    return sample


def _plan(challenge: Challenge, task: Task, items: Sequence[Item], cache: Path) -> InputSet:
    if not items:
        raise InputError(f"Task {task.number} has no sample split to rehearse on.")
    kind = KINDS[task.kind]

    def place(item: Item) -> tuple[str, str]:
        # Only what a script sees anyway decides the order, so the order tells it nothing.
        image = _digest([challenge.config.seed, item.media])
        return image, _digest([image, kind.visible(item, task.extra_columns, task.limits)])

    placed = sorted(((place(item), item) for item in items), key=lambda pair: pair[0])
    checksum = _digest([(position, item.key) for position, item in placed])[:32]
    ordered = [item for _, item in placed]
    manifest = kind.manifest(ordered, task.extra_columns, task.limits)
    return InputSet(
        checksum, cache / checksum, tuple(item.key for item in ordered), manifest, challenge.media
    )


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
