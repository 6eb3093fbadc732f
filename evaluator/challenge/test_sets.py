"""What a score is measured against."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

from evaluator.challenge.config import Task
from evaluator.items import Item, Split
from evaluator.reading.reader import SIGNATURE as READER
from evaluator.reliance.design import RelianceDesign
from evaluator.reliance.measure import RELIANCE

# For each row of an output: its key, and the digest of what it asked.
Asked: TypeAlias = Sequence[tuple[str, str]]
_ENCODE = json.JSONEncoder(sort_keys=True).encode


class SplitId(NamedTuple):
    task: int
    split: Split
    # Empty for the split that serves every phase without one of its own.
    phase: str = ""

    def __str__(self) -> str:
        return f"{self.split} split of {self.phase}" if self.phase else f"{self.split} split"


@dataclass(frozen=True)
class TestSet:
    """One task's hidden split in one phase. Two scores compare only if its fingerprint was the same."""

    __test__ = False
    id: SplitId
    task: Task
    items: tuple[Item, ...]
    # With its commit or checksum.
    encoder: str

    @cached_property
    def asked(self) -> Asked:
        return asked_by(self.task, self.items)

    @cached_property
    def fingerprint(self) -> str:
        task = self.task
        metrics = sorted(
            (f"{name} {metric.signature}".strip(), metric.version)
            for name, metric in zip(task.metric_ids, task.scorers, strict=True)
        )
        facts: list[object] = [
            metrics,
            task.rank_by,
            sorted(task.groups),
            self.encoder,
            rows_checksum(self.items, self.asked),
        ]
        if any(metric.reads_columns for metric in task.scorers):
            facts.append([item.inputs for item in self.by_key])
        if task.scores_readings:
            facts.append(READER)
        if task.rank_by == RELIANCE:
            facts.append([task.scored_by.name, bool(self.reliance.controls)])
        return hashlib.sha256(_ENCODE(facts).encode()).hexdigest()

    @cached_property
    def questions_checksum(self) -> str:
        """Of what a paper's test set and ours must share, whatever the metrics and the other columns."""
        return questions_checksum(self.items)

    @cached_property
    def by_key(self) -> list[Item]:
        """The order of stored statistics, since the fingerprint ignores that of the import."""
        return sorted(self.items, key=lambda item: item.key)

    @cached_property
    def group_sizes(self) -> dict[str, dict[str, int]]:
        """The number of cases, by dimension and group."""
        cases: dict[str, dict[str, set[str]]] = {dimension: {} for dimension in self.task.groups}
        for item in self.items:
            for dimension, groups in cases.items():
                for group in item.groups.get(dimension, ()):
                    groups.setdefault(group, set()).add(item.case)
        return {
            dimension: {group: len(members) for group, members in groups.items()}
            for dimension, groups in cases.items()
        }

    @cached_property
    def reliance(self) -> RelianceDesign:
        task = self.task
        return RelianceDesign(
            items=self.items,
            columns=task.shown_columns,
            is_measurable=task.has_reliance,
            has_control_rows=task.has_control_rows,
            is_slow=task.scored_by.is_slow,
            asked_by=partial(asked_by, task),
        )

    def count_unasked(self, asked: Asked) -> int:
        """Its rows that an output with these rows does not answer."""
        answered = Counter(digest for _, digest in asked)
        return (Counter(digest for _, digest in self.asked) - answered).total()

    def positions(self, asked: Asked) -> list[int] | None:
        """Where an output has the answer to each item, or None if it was not asked them all.

        Rows are found by what they ask. A key may be a position in the source, and shift with a deleted row.
        """
        theirs: dict[str, dict[str, int]] = {}
        for position, (key, digest) in enumerate(asked):
            theirs.setdefault(digest, {})[key] = position
        ours: dict[str, list[Item]] = {}
        for item, (_, digest) in zip(self.items, self.asked, strict=True):
            ours.setdefault(digest, []).append(item)
        found: dict[str, int] = {}
        for digest, alike in ours.items():
            paired = _pair(alike, theirs.get(digest, {}))
            if not paired:
                return None
            found.update(paired)
        return [found[item.key] for item in self.items]


def asked_by(task: Task, items: Sequence[Item]) -> Asked:
    kind, toolbox = task.task_kind, task.toolbox

    def digest(item: Item) -> str:
        item = task.given(item)
        facts = [kind.identity(item, len(items)), kind.visible(item, task.extra_columns, task.limits)]
        if toolbox:
            facts.append([toolbox.checksum, task.tool_steps, item.image_key])
        return hashlib.sha256(_ENCODE(facts).encode()).hexdigest()[:24]

    return [(item.key, digest(item)) for item in items]


def rows_checksum(items: Sequence[Item], asked: Asked) -> str:
    digest = hashlib.sha256()
    for row, item in sorted(zip(asked, items, strict=True), key=lambda pair: pair[0]):
        # Image metrics pair prompts by their number.
        scored = item.references, item.weights, item.keywords, item.reference_media, item.inputs.get("number")
        digest.update(_ENCODE([row, item.case, item.groups, scored]).encode())
    return digest.hexdigest()


def questions_checksum(items: Sequence[Item]) -> str:
    rows = sorted(_ENCODE([item.picture, item.inputs.get("question"), item.references]) for item in items)
    return hashlib.sha256("".join(rows).encode()).hexdigest()[:32]


def _pair(alike: Sequence[Item], answered: dict[str, int]) -> dict[str, int]:
    """Rows that ask the same. Without their questions, they may only seem to."""
    keys, is_complete = [item.key for item in alike], len(alike) == len(answered)
    if all(key in answered for key in keys) and (is_complete or not keys[0].rpartition("/")[2].isdecimal()):
        return {key: answered[key] for key in keys}
    if is_complete or (len(alike) < len(answered) and alike[0].inputs.get("question")):
        return dict(zip(keys, answered.values(), strict=False))
    return {}
