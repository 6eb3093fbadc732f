"""The folders that scripts read, and the map from their `index` back to the rows."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import Asked, TestSet, asked_by
from evaluator.errors import InputError
from evaluator.items import HIDDEN_SPLITS, Item, Split
from evaluator.kinds.manifest import Manifest, place_copy


@dataclass(frozen=True)
class InputSet:
    checksum: str
    folder: Path
    # By index. It never leaves the portal.
    asked: Asked
    manifest: Manifest
    media: Path

    def lay_out(self) -> Path:
        return self.manifest.lay_out(self.folder, lambda name, target: place_copy(self.media / name, target))


def plan_sample(challenge: Challenge, task: Task, cache: Path) -> InputSet:
    """Planning writes nothing, and needs no media."""
    if not (items := challenge.items(task.number, Split.SAMPLE)):
        raise InputError(f"Task {task.number} has no sample split to rehearse on.")
    return _plan(challenge, task, items, asked_by(task, items), cache)


def plan_hidden(challenge: Challenge, test_sets: Sequence[TestSet], cache: Path) -> InputSet:
    """One run's rows, mixed with their control rows."""
    items = [item for one in test_sets for item in (*one.items, *one.control_items)]
    asked = [row for one in test_sets for row in (*one.asked, *one.control_asked)]
    return _plan(challenge, test_sets[0].task, items, asked, cache)


def asked_checksum(asked: Asked) -> str:
    return hashlib.sha256(json.dumps(asked).encode()).hexdigest()[:32]


def _plan(challenge: Challenge, task: Task, items: Sequence[Item], asked: Asked, cache: Path) -> InputSet:
    def place(position: int) -> list[bytes]:
        # Only what a script sees anyway decides the order, so the order tells it nothing.
        shown = items[position].media, asked[position][1]
        return [hashlib.sha256(f"{challenge.config.seed} {part}".encode()).digest() for part in shown]

    order = sorted(range(len(items)), key=place)
    asked = [asked[position] for position in order]
    manifest = task.task_kind.manifest(
        [items[position] for position in order], task.extra_columns, task.limits
    )
    manifest.is_hidden, checksum = items[0].split in HIDDEN_SPLITS, asked_checksum(asked)
    return InputSet(checksum, cache / checksum, asked, manifest, challenge.media)
