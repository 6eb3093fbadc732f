"""A run's card on one test set: its subgroups, and how changed images change its score."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack

from evaluator.card.model import Card, Change, Gap, GroupScore, Subgroups
from evaluator.challenge.config import Task
from evaluator.challenge.test_sets import TestSet
from evaluator.items import Answer, Item
from evaluator.metrics.base import Floats, Rows
from evaluator.metrics.composed import Summary, WorstGroup
from evaluator.perturbing.design import ChangedRow
from evaluator.perturbing.names import OTHER_IMAGE
from evaluator.ranking.gaps import group_interval, largest_gap, paired_interval
from evaluator.ranking.resampling import Draws, Resampler
from evaluator.scoring.scores import Measured, membership, statistics_of, within_groups

_resampler = lru_cache(maxsize=8)(Resampler)


def card_of(
    test_set: TestSet, measured: Measured, changed: Sequence[tuple[ChangedRow, Answer]] = ()
) -> Card | None:
    """None where the metric has no value for a row."""
    task, metric = test_set.task, test_set.task.scored_by
    if metric.name not in measured.summed:
        return None
    summary, rows = within_groups(task, measured.summed)[metric.name]
    changes = {
        name: _change(test_set, summary, rows, [pair for pair in changed if pair[0].change == name])
        for name in dict.fromkeys(row.change for row, _ in changed)
    }
    measured_changes = {name: change for name, change in changes.items() if change}
    other_images = measured_changes.pop(OTHER_IMAGE, None)
    plain = metric.of if isinstance(metric, WorstGroup) else metric.name
    return Card(
        metric=next(own.heading for own in task.scorers if own.name == plain),
        direction=metric.direction,
        subgroups=subgroups_of(task, test_set.items, summary, rows),
        robustness=measured_changes,
        # With no answer at all, a run would seem to depend on the image.
        other_images=None if other_images and other_images.is_unanswered else other_images,
    )


def subgroups_of(task: Task, items: Sequence[Item], summary: Summary, rows: Rows) -> dict[str, Subgroups]:
    """Groups of fewer than `least_group` cases are neither shown nor compared."""
    cases = np.unique([item.case for item in items], return_inverse=True)[1]
    drawn = {}
    for dimension in task.dimensions:
        names, members = membership(items, dimension)
        groups = {
            name: _draw(cases, members[[at]].toarray()[0], summary, rows, task.least_group)
            for at, name in enumerate(names)
        }
        drawn[dimension] = {name: draws for name, draws in groups.items() if draws}
    compared = sum(len(groups) > 1 for groups in drawn.values())
    direction = task.scored_by.direction
    return {
        name: _subgroups(groups, summary, direction, compared) for name, groups in drawn.items() if groups
    }


def _draw(cases: Rows, is_member: Floats, summary: Summary, rows: Rows, least: int) -> Draws | None:
    """Its marks say which cases count in it. Groups may share cases, so all have the same resamples."""
    own = diags_array(is_member) @ csr_array(rows)
    counted = np.bincount(cases, abs(own).sum(axis=1), minlength=cases.max() + 1) > 0
    if counted.sum() < least:
        return None

    def value(sums: Floats) -> Floats:
        return np.where(sums.any(axis=-1), summary.value(sums), np.nan)

    draws = _resampler(tuple(cases.tolist())).draw(own, value)
    # A resample may have no case of a small group.
    return replace(
        draws, values=np.nan_to_num(draws.values, nan=draws.score), marks=counted.astype(np.float64)
    )


def _subgroups(groups: Mapping[str, Draws], summary: Summary, direction: str, compared: int) -> Subgroups:
    names = list(groups)
    scores = [
        GroupScore(name, draws.clusters, draws.score, group_interval(draws, summary.range))
        for name, draws in groups.items()
    ]
    if len(groups) < 2:
        return Subgroups(scores)
    found = largest_gap(list(groups.values()), summary.range, columns=compared)
    better, worse = (found.higher, found.lower) if direction == "higher" else (found.lower, found.higher)
    gap = Gap(
        better=names[better],
        worse=names[worse],
        value=found.value,
        interval=found.interval,
        level=found.level,
    )
    return Subgroups(scores, gap)


def _change(
    test_set: TestSet, summary: Summary, rows: Rows, changed: Sequence[tuple[ChangedRow, Answer]]
) -> Change | None:
    """Each changed row is scored against its original's reference."""
    task, metric = test_set.task, test_set.task.scored_by
    positions, answers = [row.row for row, _ in changed], [answer for _, answer in changed]
    items = [test_set.items[position] for position in positions]
    found = statistics_of(task, items, {"text": answers}, only=metric)
    changed_summary, changed_rows = within_groups(task, found)[metric.name]
    width = rows.shape[1]

    def difference(sums: Floats) -> Floats:
        return changed_summary.value(sums[..., width:]) - summary.value(sums[..., :width])

    side_by_side = csr_array(hstack([csr_array(rows)[positions], csr_array(changed_rows)]))
    draws = _resampler(tuple(item.case for item in items)).draw(side_by_side, difference)
    if not draws.clusters:
        return None
    return Change(
        value=draws.score + 0.0,
        interval=paired_interval(draws, summary.range[1] - summary.range[0]),
        rows=int(np.count_nonzero(abs(side_by_side).sum(axis=1))),
        is_unanswered=not any(answer.text.strip() for answer in answers),
    )
