"""What a score is measured against."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from evaluator.challenge.config import Task
from evaluator.challenge.controls import CONTROL_KEY, Control, likely_donors, plan_controls
from evaluator.items import Item, Split
from evaluator.metrics.reliance import RELIANCE
from evaluator.reading.reader import SIGNATURE as READER

if TYPE_CHECKING:
    from evaluator.challenge.exchanges import Exchanges, Swaps

# For each row of an output: its key, and the digest of what it asked.
Asked: TypeAlias = Sequence[tuple[str, str]]
_ENCODE = json.JSONEncoder(sort_keys=True).encode
# A tenth of the rows are scored a second time for image reliance, within these bounds.
_FEWEST_SWAPS, _MOST_SWAPS = 2_000, 10_000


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
            facts.append([task.scored_by.name, bool(self.controls)])
        return hashlib.sha256(_ENCODE(facts).encode()).hexdigest()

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
    def exchanges(self) -> "Exchanges | None":
        """None where there is no image to look at, or the questions are not known."""
        from evaluator.challenge.exchanges import Exchanges

        kind = self.task.task_kind
        if not self.task.has_reliance or (
            "question" in kind.columns and not self.items[0].inputs.get("question")
        ):
            return None
        return Exchanges(self.items, self.task.shown_columns)

    @cached_property
    def swaps(self) -> "Swaps":
        assert self.exchanges
        rows = len(self.items)
        if self.task.scored_by.is_slow:
            # A verdict costs money, so with the control rows they stay within a fifth.
            return self.exchanges.swaps(min(rows // 5 - sum(map(len, self.controls)), _MOST_SWAPS))
        return self.exchanges.swaps(min(max(rows // 10, _FEWEST_SWAPS), _MOST_SWAPS))

    @cached_property
    def controls(self) -> list[list[Control]]:
        """By pair of images."""
        if not (self.task.has_control_rows and self.items[0].media and self.exchanges):
            return []
        return plan_controls(self.items, self.exchanges)

    @cached_property
    def control_items(self) -> list[Item]:
        return [control.item(self.items) for pair in self.controls for control in pair]

    def count_unasked(self, asked: Asked) -> int:
        """Its rows that an output with these rows does not answer."""
        answered = Counter(digest for _, digest in asked)
        return (Counter(digest for _, digest in self.asked) - answered).total()

    def control_positions(self, asked: Asked, positions: Sequence[int]) -> dict[Control, int]:
        """Where an output has control rows. They are those that it was asked, whatever is planned by now.

        `positions` says where it has each item.
        """
        given = [
            (position, key, digest)
            for position, (key, digest) in enumerate(asked)
            if key.startswith(CONTROL_KEY)
        ]
        if not given or not self.task.has_control_rows:
            return {}
        row_of_key = {asked[position][0]: row for row, position in enumerate(positions)}
        donors_of, found = likely_donors(self.items), {}
        for position, key, digest in given:
            row = row_of_key.get(key.removeprefix(CONTROL_KEY))
            for control in () if row is None else (Control(row, donor) for donor in donors_of(row)):
                if asked_by(self.task, [control.item(self.items)])[0][1] == digest:
                    found[control] = position
                    break
        return found

    @cached_property
    def control_asked(self) -> Asked:
        return asked_by(self.task, self.control_items)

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
            if not (paired := _pair(alike, theirs.get(digest, {}))):
                return None
            found.update(paired)
        return [found[item.key] for item in self.items]


def asked_by(task: Task, items: Sequence[Item]) -> Asked:
    kind = task.task_kind

    def digest(item: Item) -> str:
        facts = [kind.identity(item, len(items)), kind.visible(item, task.extra_columns, task.limits)]
        return hashlib.sha256(_ENCODE(facts).encode()).hexdigest()[:24]

    return [(item.key, digest(item)) for item in items]


def rows_checksum(items: Sequence[Item], asked: Asked) -> str:
    digest = hashlib.sha256()
    for row, item in sorted(zip(asked, items, strict=True), key=lambda pair: pair[0]):
        # Image metrics pair prompts by their number.
        scored = item.references, item.weights, item.keywords, item.reference_media, item.inputs.get("number")
        digest.update(_ENCODE([row, item.case, item.groups, scored]).encode())
    return digest.hexdigest()


def _pair(alike: Sequence[Item], answered: dict[str, int]) -> dict[str, int]:
    """Rows that ask the same. Without their questions, they may only seem to."""
    keys, is_complete = [item.key for item in alike], len(alike) == len(answered)
    if all(key in answered for key in keys) and (is_complete or not keys[0].rpartition("/")[2].isdecimal()):
        return {key: answered[key] for key in keys}
    if is_complete or (len(alike) < len(answered) and alike[0].inputs.get("question")):
        return dict(zip(keys, answered.values(), strict=False))
    return {}
