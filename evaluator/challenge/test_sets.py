"""What a score is measured against."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

from evaluator.challenge.config import Task
from evaluator.challenge.groups import cases_in_groups
from evaluator.challenge.tracks import NOTHING
from evaluator.items import Item, Split
from evaluator.metrics.composed import WorstGroup
from evaluator.perturbing.design import ChangedRow, plan_changes
from evaluator.perturbing.names import OTHER_IMAGE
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
    # The challenge's. It decides which rows are asked again, and how their images are changed.
    seed: int = 0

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
            sorted(task.dimensions),
            self.encoder,
            rows_checksum(self.items, self.asked),
        ]
        if any(metric.reads_columns for metric in task.scorers):
            facts.append([item.inputs for item in self.by_key])
        if any(isinstance(metric, WorstGroup) for metric in task.scorers):
            facts.append(task.least_group)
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
        return {dimension: cases_in_groups(self.items, dimension) for dimension in self.task.dimensions}

    @cached_property
    def changed_rows(self) -> list[ChangedRow]:
        """Those that a run is asked again, apart from these."""
        task, split = self.task, self.id.split
        if not (task.runs_jobs and task.has_reliance and "question" in task.task_kind.columns):
            return []
        names = [] if task.gives == NOTHING else list(task.perturbations)
        # A final run is long anyway. Any other gets a further start of its script only for perturbations.
        is_final_run = split == Split.PRIVATE and task.private_run == "after_close"
        if task.control_rows and split == task.final_split and (is_final_run or names):
            names.append(OTHER_IMAGE)
        return plan_changes(self.items, names, self.seed)

    @cached_property
    def changed_asked(self) -> Asked:
        """The change is part of each digest, since another case may be asked just what one of these is."""
        asked = asked_by(self.task, [changed.item for changed in self.changed_rows])
        return [
            (key, hashlib.sha256(f"{changed.change} {digest}".encode()).hexdigest()[:24])
            for changed, (key, digest) in zip(self.changed_rows, asked, strict=True)
        ]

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
