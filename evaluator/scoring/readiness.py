"""Whether a task's metrics can work, found out before anyone has submitted."""

import logging
from collections.abc import Sequence

from evaluator.benchmarks import format_of
from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.overlaps import require_splits_apart
from evaluator.challenge.test_sets import TestSet
from evaluator.encoders import load_encoder
from evaluator.errors import InputError
from evaluator.items import Answer, Item
from evaluator.metrics import METRICS
from evaluator.metrics.base import Measure, Metric
from evaluator.metrics.composed import Variant, WorstGroup
from evaluator.metrics.custom.own import OwnMetric
from evaluator.metrics.judging.judge import Judge
from evaluator.perturbing.names import PERTURBATIONS
from evaluator.reliance.estimate import can_measure
from evaluator.reliance.measure import RELIANCE
from evaluator.scoring.scores import large_groups

_TRIED_AT_ONCE = 50
_logger = logging.getLogger(__name__)


def check_challenge(challenge: Challenge) -> None:
    """All that would keep a portal from opening it."""
    for task in challenge.config.tasks:
        format_of(task)
    require_splits_apart(challenge)
    for task in challenge.ready_tasks:
        check_metrics(challenge, task)


def check_metrics(challenge: Challenge, task: Task) -> None:
    for metric in task.scorers:
        metric.prepare()
        if metric.reads != "text":
            load_encoder(metric.reads)
    items = [item for test_set in challenge.test_sets(task.number) for item in test_set.items]
    for variant, own in task.variants(OwnMetric):
        own.try_on(list(filter(variant.applies_to, items)))
    for test_set in challenge.test_sets(task.number) if task.rank_by == RELIANCE else ():
        if not can_measure(test_set):
            raise InputError(
                f"Task {task.number} ranks by {RELIANCE}, which its {test_set.id} cannot measure: too few "
                "questions repeat across images, and it has no control rows."
            )
    for test_set in challenge.test_sets(task.number):
        _check_worst_groups(task, test_set)
    for name in task.own_perturbations:
        if not any(name in item.variants for item in items):
            raise InputError(
                f"The perturbation {name!r} of task {task.number} is not one of {', '.join(PERTURBATIONS)}. "
                "For variants of your own, import a table whose column of that name gives each one's file."
            )
    _check_something_ranks(task, items)
    ranks = {task.scored_by.name, *getattr(task.scored_by, "weights", ())}
    for name in idle_metrics(task, items):
        if name in ranks:
            raise InputError(f"No hidden row of task {task.number} meets the `only` of {name}, which ranks.")
        _logger.warning("No hidden row of task %d meets the `only` of %s.", task.number, name)


def _check_something_ranks(task: Task, items: Sequence[Item]) -> None:
    """A metric of numbers, keywords or regions leaves out the rows that have none, which may be all."""
    if items and not any(_counts_a_row(metric, items) for metric in task.ranking_parts):
        raise InputError(
            f"Task {task.number} ranks by {task.scored_by.title}, which applies to none of its hidden rows, "
            "so nobody would be ranked. Rank by another metric, or import rows that this one can measure."
        )


def _counts_a_row(metric: Measure, items: Sequence[Item]) -> bool:
    """Only a quick metric with no options is tried. A perfect answer to each row stands in for a run."""
    if not isinstance(metric, Metric) or metric not in METRICS.values() or metric.reads != "text":
        return True
    for start in range(0, len(items), _TRIED_AT_ONCE):
        some = items[start : start + _TRIED_AT_ONCE]
        if abs(metric.statistics(some, [Answer(item.references[0]) for item in some])).sum():
            return True
    return False


def _check_worst_groups(task: Task, test_set: TestSet) -> None:
    for worst in (metric for metric in task.scorers if isinstance(metric, WorstGroup)):
        dimensions = worst.dimensions or task.dimensions
        if not dimensions or not large_groups(task, test_set.items, dimensions).shape[0]:
            raise InputError(
                f"Task {task.number} has the metric {worst.name}, but its {test_set.id} has no group of "
                f"{task.least_group} cases. Use larger groups, and group numbers by edges."
            )


def idle_metrics(task: Task, items: Sequence[Item]) -> list[str]:
    return [
        metric.name
        for metric in task.scorers
        if isinstance(metric, Variant) and not any(map(metric.applies_to, items))
    ]


def judge_costs(challenge: Challenge, task: Task) -> list[str]:
    decides = task.scored_by.name, *getattr(task.scored_by, "weights", ())
    return [
        f"The judge {variant.name} of task {task.number} ({judge.endpoint.model}) gets the references of the "
        f"{test_set.id}: {judge.cost(list(filter(variant.applies_to, test_set.items)))}."
        + (" Image reliance adds up to a fifth." if variant.name in decides else "")
        + (
            f" Changed images add {len(test_set.changed_rows):,} rows."
            if variant.name in decides and test_set.changed_rows
            else ""
        )
        for variant, judge in task.variants(Judge)
        for test_set in challenge.test_sets(task.number)
    ]
