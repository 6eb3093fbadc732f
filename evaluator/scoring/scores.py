"""A task's scores, overall and for each group."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.sparse import csr_array, issparse

from evaluator.challenge.config import Task
from evaluator.items import Answer, Item
from evaluator.metrics.base import Floats, Rows, SetMetric


class Scores(BaseModel):
    model_config = ConfigDict(frozen=True)

    scores: dict[str, float]
    # Dimension, then group, then metric. `n_total` is the group's number of rows.
    by_group: dict[str, dict[str, dict[str, int | float]]]

    def of_groups(self, metric: str) -> dict[str, dict[str, float]]:
        return {
            dimension: {group: values[metric] for group, values in groups.items() if metric in values}
            for dimension, groups in self.by_group.items()
        }


class Measured(NamedTuple):
    result: Scores
    # By metric, with a row for each item. A metric of whole sets has none.
    statistics: dict[str, Rows]


def weighted_sums(weights: Rows, rows: Rows) -> Floats:
    """One summed row for each row of `weights`, whose columns are the items."""
    sums = weights @ rows
    return np.asarray(sums.toarray() if issparse(sums) else sums, dtype=np.float64)


def score(task: Task, items: Sequence[Item], predictions: Mapping[str, Answer]) -> Scores:
    return measure(task, items, {"text": [predictions[item.key] for item in items]}).result


def measure(task: Task, items: Sequence[Item], answers: Mapping[str, Sequence[Any]]) -> Measured:
    """`answers` holds each item's answer in every form that a metric reads. Other metrics are left out."""
    groupings = {dimension: _membership(items, dimension) for dimension in task.groups}
    by_group: dict[str, dict[str, dict[str, int | float]]] = {
        dimension: {name: {"n_total": int(n)} for name, n in zip(names, members.sum(axis=1), strict=True)}
        for dimension, (names, members) in groupings.items()
        if names
    }
    overall, statistics = {}, {}
    for metric in (metric for metric in task.scorers if metric.reads in answers):
        if isinstance(metric, SetMetric):
            overall[metric.name] = metric.score(items, answers[metric.reads])
            continue
        rows = statistics[metric.name] = metric.statistics(items, answers[metric.reads])
        # With nothing to count there is no score, which is not a score of 0.
        if (whole := weighted_sums(np.ones((1, len(items))), rows)).any():
            overall[metric.name] = float(metric.value(whole)[0])
        for dimension, groups in by_group.items():
            sums = weighted_sums(groupings[dimension][1], rows)
            for values, value, summed in zip(groups.values(), metric.value(sums), sums, strict=True):
                if summed.any():
                    values.update({metric.name: float(value)}, **metric.details(summed))
    return Measured(Scores(scores=overall, by_group=by_group), statistics)


def _membership(items: Sequence[Item], dimension: str) -> tuple[list[str], Rows]:
    members = [position for position, item in enumerate(items) for _ in item.groups.get(dimension, ())]
    groups = [group for item in items for group in item.groups.get(dimension, ())]
    names = sorted(set(groups))
    row = {name: position for position, name in enumerate(names)}
    rows = [row[group] for group in groups]
    return names, csr_array((np.ones(len(members)), (rows, members)), shape=(len(names), len(items)))
