"""A task's scores, overall and for each group."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from evaluator.arrays import np
from evaluator.card.model import Card
from evaluator.challenge.config import Task
from evaluator.challenge.groups import cases_in_groups, group_order
from evaluator.items import Answer, Item
from evaluator.metrics.base import Floats, Measure, Metric, Rows, SetMetric
from evaluator.metrics.composed import (
    Summary,
    WeightedMean,
    WorstGroup,
    averaged,
    in_each_group,
    in_worst_group,
)
from evaluator.reading.reader import read_references, read_replies
from evaluator.reliance.measure import Reliance


class Scores(BaseModel):
    model_config = ConfigDict(frozen=True)

    scores: dict[str, float]
    # Dimension, then group, then metric. `n_total` is the group's number of rows.
    by_group: dict[str, dict[str, dict[str, int | float]]]
    image_reliance: Reliance | None = None
    # The replies in which the reader found no answer. None where no metric scores readings.
    unanswered: int | None = None

    def of_groups(self, metric: str) -> dict[str, dict[str, float]]:
        return {
            dimension: {group: values[metric] for group, values in groups.items() if metric in values}
            for dimension, groups in self.by_group.items()
        }


class Measured(NamedTuple):
    result: Scores
    # By metric, with a row for each item. A metric of whole sets has none.
    statistics: dict[str, Rows]
    # The same with each one's summary, and with the weighted means.
    summed: Mapping[str, tuple[Summary, Rows]] = {}
    card: Card | None = None


def weighted_sums(weights: Rows, rows: Rows) -> Floats:
    """One summed row for each row of `weights`, whose columns are the items."""
    from scipy.sparse import issparse

    sums = weights @ rows
    return np.asarray(sums.toarray() if issparse(sums) else sums, dtype=np.float64)


def score(task: Task, items: Sequence[Item], predictions: Mapping[str, Answer]) -> Scores:
    return measure(task, items, {"text": [predictions[item.key] for item in items]}).result


def measure(task: Task, items: Sequence[Item], answers: Mapping[str, Sequence[Any]]) -> Measured:
    """`answers` holds each item's answer in every form that a metric reads. Other metrics are left out."""
    groupings = {dimension: membership(items, dimension) for dimension in task.dimensions}
    by_group: dict[str, dict[str, dict[str, int | float]]] = {
        dimension: {name: {"n_total": int(n)} for name, n in zip(names, members.sum(axis=1), strict=True)}
        for dimension, (names, members) in groupings.items()
        if names
    }
    readings = read_replies(items, answers["text"]) if "text" in answers and task.scores_readings else None
    overall, measured = {}, statistics_of(task, items, answers, readings=readings)
    in_groups = within_groups(task, measured)
    for metric in (metric for metric in task.scorers if metric.reads in answers):
        if isinstance(metric, SetMetric):
            overall[metric.name] = metric.score(items, answers[metric.reads])
        if metric.name not in measured:
            continue
        summary, rows = measured[metric.name]
        # With nothing to count there is no score, which is not a score of 0.
        whole = weighted_sums(np.ones((1, len(items))), rows)
        if whole.any():
            overall[metric.name] = float(summary.value(whole)[0])
        summary, rows = in_groups[metric.name]
        for dimension, groups in by_group.items():
            sums = weighted_sums(groupings[dimension][1], rows)
            for values, value, summed in zip(groups.values(), summary.value(sums), sums, strict=True):
                if summed.any():
                    details = metric.details(summed) if isinstance(metric, Metric) else {}
                    values.update({metric.name: float(value)}, **details)
    stored = (metric.name for metric in task.scorers if isinstance(metric, Metric | WorstGroup))
    statistics = {name: measured[name][1] for name in stored if name in measured}
    unanswered = None if readings is None else sum(not reading.text for reading in readings)
    return Measured(Scores(scores=overall, by_group=by_group, unanswered=unanswered), statistics, measured)


def statistics_of(
    task: Task,
    items: Sequence[Item],
    answers: Mapping[str, Sequence[Any]],
    *,
    only: Measure | None = None,
    readings: list[Answer] | None = None,
) -> dict[str, tuple[Summary, Rows]]:
    """`readings` are those of the answers' texts, if they have been read already."""

    @cache
    def as_read() -> tuple[list[Item], list[Answer]]:
        return read_references(items), readings or read_replies(items, answers["text"])

    @cache
    def of_source(metric: Metric) -> Rows:
        if metric.scores_reading:
            return metric.statistics(*as_read())
        return metric.statistics(items, answers[metric.reads])

    wanted = with_parts(task, only) if only else task.scorers
    own = (metric for metric in wanted if isinstance(metric, Metric) and metric.reads in answers)
    found = {
        metric.name: (Summary.of(metric), metric.derive(of_source(metric.source or metric))) for metric in own
    }
    for worst in wanted:
        if isinstance(worst, WorstGroup) and worst.of in found:
            summary, rows = found[worst.of]
            members = large_groups(task, items, worst.dimensions or task.dimensions)
            worst_summary = in_worst_group(worst.name, summary, rows.shape[1], worst.direction)
            found[worst.name] = worst_summary, in_each_group(rows, members)
    return _with_means(wanted, found)


def within_groups(task: Task, found: Mapping[str, tuple[Summary, Rows]]) -> dict[str, tuple[Summary, Rows]]:
    """On a few rows a worst group would rest on single cases, so its plain metric stands for it."""
    worst = [metric for metric in task.scorers if isinstance(metric, WorstGroup) and metric.name in found]
    if not worst:
        return dict(found)
    return _with_means(task.scorers, {**found, **{metric.name: found[metric.of] for metric in worst}})


def with_parts(task: Task, whole: Measure) -> list[Measure]:
    names = {whole.name, *getattr(whole, "weights", ())}
    names |= {metric.of for metric in task.scorers if isinstance(metric, WorstGroup) and metric.name in names}
    return [metric for metric in task.scorers if metric.name in names]


def _with_means(
    metrics: Sequence[Measure], found: dict[str, tuple[Summary, Rows]]
) -> dict[str, tuple[Summary, Rows]]:
    for mean in metrics:
        if isinstance(mean, WeightedMean) and mean.weights.keys() <= found.keys():
            found[mean.name] = averaged(mean.name, mean.weights, found)
    return found


def large_groups(task: Task, items: Sequence[Item], dimensions: Sequence[str]) -> Rows:
    """The members of each group that has `least_group` cases."""
    from scipy.sparse import vstack

    blocks = []
    for dimension in dimensions:
        names, members = membership(items, dimension)
        sizes = cases_in_groups(items, dimension)
        blocks.append(members[[row for row, name in enumerate(names) if sizes[name] >= task.least_group]])
    return vstack(blocks)


def membership(items: Sequence[Item], dimension: str) -> tuple[list[str], Rows]:
    from scipy.sparse import csr_array

    by_item = [item.groups.get(dimension, ()) for item in items]
    members = np.repeat(np.arange(len(items)), list(map(len, by_item)))
    groups = list(chain.from_iterable(by_item))
    names = sorted(set(groups), key=group_order)
    row = {name: position for position, name in enumerate(names)}
    rows = [row[group] for group in groups]
    return names, csr_array((np.ones(len(members)), (rows, members)), shape=(len(names), len(items)))
