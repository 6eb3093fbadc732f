"""A task's audit, and the sentences that tell it."""

from collections.abc import Mapping, Sequence
from itertools import permutations

import numpy as np
from pydantic import BaseModel, computed_field

from evaluator.audit.guessers import FOLDS
from evaluator.audit.power import (
    CASES_FOR_A_GAP,
    CORRELATION,
    DISAGREEMENT,
    GROUP_GAP,
    POWER,
    cases_needed,
    detectable_gap,
)
from evaluator.audit.shortcuts import LEAST_GAIN, LEAST_Z, Probe, probe
from evaluator.challenge.copies import near_copies
from evaluator.challenge.corrections import Correction
from evaluator.challenge.folder import Challenge
from evaluator.challenge.groups import number_in
from evaluator.challenge.test_sets import SplitId, TestSet
from evaluator.challenge.thumbnails import Thumbnail, thumbnails
from evaluator.errors import first_few
from evaluator.items import HIDDEN_SPLITS, Answer, Split
from evaluator.messages import Fix, Message
from evaluator.reliance.estimate import can_measure
from evaluator.scoring.scores import statistics_of, weighted_sums

_MOST_NUMBERS = 10
USUAL_GAPS = (0.05, 0.02, 0.01)
METHOD = (
    f"Each guesser sees no pixels, and is cross-validated in {FOLDS} folds of whole cases. It counts as a "
    "shortcut where it beats chance, and the simpler guesser that it builds on, "
    f"by {LEAST_GAIN:.0%} of the rows and {LEAST_Z} standard errors. Near copies are found by comparing "
    f"thumbnails. The detectable gap is that of a paired test at the 5% level with {POWER:.0%} power, for "
    f"teams that differ on {DISAGREEMENT:.0%} of the rows, with a correlation of {CORRELATION} within a case."
)


class Copy(BaseModel):
    # With the names that the source gave.
    split: str
    image: str
    other_split: str
    other_image: str


class Size(BaseModel):
    split: str
    rows: int
    cases: int
    detectable_gap: float
    # By the gap that is wanted.
    cases_needed: dict[float, int]
    measures_reliance: bool
    control_rows: int
    changed_rows: int = 0
    # By dimension, the cases of each group.
    groups: dict[str, dict[str, int]] = {}


class Audit(BaseModel):
    task: int
    # Like the probes' scores, a share of right answers.
    chance: float
    probes: list[Probe]
    # The best probe's score in the task's own metric, where that is quick.
    metric: str
    blind_score: float | None
    near_copies: list[Copy]
    # Images that are not on this machine.
    unchecked_images: int
    # The one that decides the final ranking comes last.
    splits: list[Size]
    least_group: int = 1

    @computed_field  # type: ignore[prop-decorator]
    @property
    def shortcuts(self) -> list[Probe]:
        return sorted((probe for probe in self.probes if probe.is_shortcut), key=lambda probe: -probe.score)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def detectable_gap(self) -> float:
        return self.splits[-1].detectable_gap

    def warnings(self) -> list[str]:
        """Each says what to do."""
        found: list[str] = [
            f"Shortcut, {probe.name}: {probe.score:.1%} right without the image, "
            f"against {probe.baseline:.1%}. {probe.advice}"
            for probe in self.shortcuts
        ]
        if self.near_copies:
            names = first_few([f"{pair.image} and {pair.other_image}" for pair in self.near_copies])
            found.append(
                Message(
                    f"Hidden images with a near copy in another split: {len(self.near_copies):,} ({names}). "
                    "Remove one of each pair. Or, to keep them together, ",
                    Fix.KEEP_TOGETHER.of(column="NAME"),
                    ".",
                )
            )
        return (
            found
            + self._of_numbers()
            + [
                f"Image reliance cannot be measured on the {split.split}. Ask the same questions of several "
                "images, or let a task that takes repos have control rows and 100 cases or more."
                for split in self.splits
                if not split.measures_reliance
            ]
        )

    def _of_numbers(self) -> list[str]:
        return [
            Message(
                f"The column {dimension} makes {len(groups)} groups of numbers. ",
                Fix.GIVE_EDGES.of(column=dimension),
            )
            for dimension, groups in self.splits[-1].groups.items()
            if sum(number_in(group) is not None for group in groups) > _MOST_NUMBERS
        ]

    def cards(self) -> list[str]:
        """What a submission's card will be able to say, and what that costs."""
        sentences = []
        for split in self.splits:
            for dimension, groups in split.groups.items():
                hidden = [group for group, cases in groups.items() if cases < self.least_group]
                small = [
                    f"{group} ({cases})"
                    for group, cases in groups.items()
                    if self.least_group <= cases < CASES_FOR_A_GAP
                ]
                where = f"In the {split.split}, these groups of {dimension}"
                if hidden:
                    sentences.append(
                        f"{where} are hidden, with under {self.least_group} cases: {first_few(hidden)}."
                    )
                if small and len(groups) > 1:
                    sentences.append(
                        f"{where} are too small to tell a gap of {GROUP_GAP}, which needs about "
                        f"{CASES_FOR_A_GAP} cases in each: {first_few(small)}."
                    )
            if split.changed_rows:
                share = split.changed_rows / (split.rows + split.control_rows)
                sentences.append(
                    f"Changed images add {split.changed_rows:,} rows to each run on the {split.split}. "
                    f"That is about {share:.0%} more GPU time, and a further start or two of the script."
                )
        return sentences

    def gaps(self) -> list[str]:
        return [
            f"The {split.split} ({split.rows:,} rows, {split.cases:,} cases) can detect a gap of "
            f"{split.detectable_gap:.1%} between two teams. Cases needed: "
            f"{'; '.join(f'{cases:,} for {gap * 100:g}%' for gap, cases in split.cases_needed.items())}."
            for split in self.splits
        ]


def auditable_splits(challenge: Challenge, number: int, phase: str) -> list[SplitId]:
    """The phase's hidden splits, unless the task has no replies that could be guessed."""
    if not challenge.config.task(number).has_reliance:
        return []
    return [test_set.id for test_set in challenge.test_sets(number, phase)]


def audit(
    challenge: Challenge,
    split_ids: Sequence[SplitId],
    corrections: Sequence[Correction] = (),
    gaps: Sequence[float] = USUAL_GAPS,
) -> Audit:
    """Of some of one task's hidden splits, together."""
    task = challenge.config.task(split_ids[0].task)
    task.task_kind.require_replies(task.number, "there is nothing to audit")
    test_sets = list(map(challenge.with_corrections(task.number, corrections).test_set, split_ids))
    items = [item for test_set in test_sets for item in test_set.items]
    named = {
        split_id: {image: item.image_key for item in challenge.imported(split_id) for image in item.images}
        for split_id in challenge.stored(task.number)
    }
    every = list({image: None for own in named.values() for image in own})
    small = thumbnails(challenge, task.number, every)
    has_sizes = all(item.media and item.media[0] in small for item in items)
    found = probe(task, items, [(*small[i.media[0]].size, len(i.images)) for i in items] if has_sizes else [])
    blind_score, metric = None, task.scored_by
    if not metric.is_slow:
        answers = {"text": list(map(Answer, found.answers))}
        summary, rows = statistics_of(task, items, answers, only=metric)[metric.name]
        blind_score = float(summary.value(weighted_sums(np.ones((1, len(items))), rows))[0])
    test_sets.sort(key=lambda test_set: test_set.id.split == task.final_split)
    return Audit(
        task=task.number,
        chance=found.chance,
        probes=found.probes,
        metric=metric.heading,
        blind_score=blind_score,
        near_copies=_copies(split_ids, named, small),
        unchecked_images=len(every) - len(small),
        splits=[_size(test_set, gaps) for test_set in test_sets],
        least_group=task.least_group,
    )


def _size(test_set: TestSet, gaps: Sequence[float]) -> Size:
    cases, detectable = len({item.case for item in test_set.items}), detectable_gap(test_set.items)
    return Size(
        split=str(test_set.id),
        rows=len(test_set.items),
        cases=cases,
        detectable_gap=detectable,
        cases_needed={gap: cases_needed(gap, cases=cases, detectable=detectable) for gap in gaps},
        measures_reliance=can_measure(test_set),
        control_rows=len(test_set.reliance.control_items),
        changed_rows=len(test_set.changed_rows),
        groups=test_set.group_sizes,
    )


def _copies(
    split_ids: Sequence[SplitId], named: Mapping[SplitId, Mapping[str, str]], small: Mapping[str, Thumbnail]
) -> list[Copy]:
    images = {split_id: [image for image in own if image in small] for split_id, own in named.items()}
    values = {
        split_id: np.array([small[image].values for image in own]) for split_id, own in images.items() if own
    }
    found: dict[tuple[SplitId, str], Copy] = {}
    for split_id, other in permutations(values, 2):
        # Two phases may well share their public rows. Two hidden splits are compared once.
        is_done = other in split_ids and other.split == Split.PRIVATE
        if split_id in split_ids and not (
            other.split in HIDDEN_SPLITS and (other.split == split_id.split or is_done)
        ):
            for ours, theirs in near_copies(values[split_id], values[other]):
                found[split_id, images[split_id][ours]] = Copy(
                    split=str(split_id),
                    image=named[split_id][images[split_id][ours]],
                    other_split=str(other),
                    other_image=named[other][images[other][theirs]],
                )
    return list(found.values())
