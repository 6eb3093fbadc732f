"""The folders that scripts read, and the map from their `index` back to the rows."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import Asked, TestSet, asked_by
from evaluator.errors import InputError
from evaluator.items import HIDDEN_SPLITS, Item, Split
from evaluator.kinds.base import MediaColumns
from evaluator.kinds.manifest import Manifest, place_copy
from evaluator.perturbing.names import OTHER_IMAGE


@dataclass(frozen=True)
class InputSet:
    checksum: str
    folder: Path
    # By index. It never leaves the portal.
    asked: Asked
    manifest: Manifest
    media: Path
    # By index, for the task's tools. Empty where it has none.
    image_ids: tuple[str, ...]
    # Whether it is a shard of changed rows, which count for no score.
    is_apart: bool = False

    def lay_out(self) -> Path:
        return self.manifest.lay_out(self.folder, lambda name, target: place_copy(self.media / name, target))


@dataclass(frozen=True)
class HiddenInputs:
    """One run's rows. Its output answers those of each shard in turn."""

    shards: Sequence[InputSet]
    asked: Asked
    checksum: str


def plan_sample(challenge: Challenge, task: Task, cache: Path) -> InputSet:
    """Planning writes nothing, and needs no media."""
    items = challenge.items(task.number, Split.SAMPLE)
    if not items:
        raise InputError(f"Task {task.number} has no sample split to rehearse on.")
    return _plan(challenge, task, items, asked_by(task, items), cache, _media_columns(task, items))


def plan_hidden(challenge: Challenge, test_sets: Sequence[TestSet], cache: Path) -> HiddenInputs:
    """The test sets' rows, mixed with their control rows. The cut is the same for every team."""
    task = test_sets[0].task
    scored = [item for test_set in test_sets for item in test_set.items]
    controls = [item for test_set in test_sets for item in test_set.reliance.control_items]
    items = [*scored, *controls]
    asked = [row for test_set in test_sets for row in test_set.asked]
    asked += [row for test_set in test_sets for row in test_set.reliance.control_asked]
    changed = [row for test_set in test_sets for row in test_set.changed_rows]
    changed_asked = [row for test_set in test_sets for row in test_set.changed_asked]
    media_columns = _media_columns(task, [*items, *(row.item for row in changed)])
    shards = [
        _plan(challenge, task, [items[at] for at in rows], [asked[at] for at in rows], cache, media_columns)
        for rows in _cut(scored, controls, task.shard_rows, challenge.config.seed)
    ]
    # Beside its original, a script could match a changed image. An exchanged image is an original too.
    perturbed = [at for at, row in enumerate(changed) if row.change != OTHER_IMAGE]
    exchanged = [at for at, row in enumerate(changed) if row.change == OTHER_IMAGE]
    for rows in filter(None, (perturbed, exchanged)):
        own_items, own_asked = [changed[at].item for at in rows], [changed_asked[at] for at in rows]
        shards.append(
            replace(_plan(challenge, task, own_items, own_asked, cache, media_columns), is_apart=True)
        )
    whole = [row for shard in shards for row in shard.asked]
    checksum = asked_checksum(whole)
    for shard in shards:
        shard.manifest.shard_of = checksum if len(shards) > 1 else ""
    return HiddenInputs(shards, whole, checksum)


def asked_checksum(asked: Asked) -> str:
    return hashlib.sha256(json.dumps(asked).encode()).hexdigest()[:32]


def _cut(scored: Sequence[Item], controls: Sequence[Item], shard_rows: int, seed: int) -> list[list[int]]:
    """Each shard's positions among `scored` and then `controls`.

    A control row goes with the image that it shows. Alone in another shard, it would stand out.
    """
    rows_of_case: dict[str, list[int]] = {}
    for position, item in enumerate(scored):
        rows_of_case.setdefault(item.case, []).append(position)
    case_of_picture = {item.picture: item.case for item in scored} if controls else {}
    for position, control in enumerate(controls, start=len(scored)):
        rows_of_case[case_of_picture[control.picture]].append(position)
    shards: list[list[int]] = [[] for _ in range(math.ceil(len(scored) / shard_rows))]
    rows_before, total = 0, len(scored) + len(controls)
    for case in sorted(rows_of_case, key=lambda case: _shuffled(seed, case)):
        shards[rows_before * len(shards) // total] += rows_of_case[case]
        rows_before += len(rows_of_case[case])
    return [sorted(positions) for positions in shards if positions]


def _media_columns(task: Task, items: Sequence[Item]) -> MediaColumns:
    return MediaColumns.of([task.given(item) for item in items])


def _shuffled(seed: int, value: object) -> bytes:
    return hashlib.sha256(f"{seed} {value}".encode()).digest()


def _plan(
    challenge: Challenge,
    task: Task,
    items: Sequence[Item],
    asked: Asked,
    cache: Path,
    media_columns: MediaColumns,
) -> InputSet:
    def sort_key(position: int) -> tuple[bytes, bytes]:
        # Only what a script sees anyway decides the order, so the order tells it nothing.
        seed, (_, digest) = challenge.config.seed, asked[position]
        return _shuffled(seed, items[position].media), _shuffled(seed, digest)

    order = sorted(range(len(items)), key=sort_key)
    items, asked = (
        [task.given(items[position]) for position in order],
        [asked[position] for position in order],
    )
    manifest = task.task_kind.manifest(items, task.extra_columns, task.limits, media_columns)
    manifest.is_hidden = items[0].split in HIDDEN_SPLITS
    checksum = asked_checksum(asked)
    image_ids = tuple(item.image_key for item in items) if task.tools else ()
    return InputSet(checksum, cache / checksum, asked, manifest, challenge.media, image_ids)
