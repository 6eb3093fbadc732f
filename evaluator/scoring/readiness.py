"""Whether a task's metrics can work, found out before anyone has submitted."""

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.encoders import load_encoder
from evaluator.errors import InputError
from evaluator.metrics.composed import Variant
from evaluator.metrics.judge import Judge
from evaluator.metrics.own import OwnMetric


def check_metrics(challenge: Challenge, task: Task) -> None:
    for metric in task.scorers:
        metric.prepare()
        if metric.reads != "text":
            load_encoder(metric.reads)
    items = [item for test_set in challenge.test_sets(task.number) for item in test_set.items]
    for variant, own in task.variants(OwnMetric):
        own.try_on(list(filter(variant.applies_to, items)))
    ranking = task.ranking_metric
    if isinstance(ranking, Variant) and not any(map(ranking.applies_to, items)):
        raise InputError(
            f"No hidden row of task {task.number} meets the `only` of {ranking.name}, which ranks."
        )


def judge_costs(challenge: Challenge, task: Task) -> list[str]:
    return [
        f"The judge {variant.name} of task {task.number} ({judge.endpoint.model}) gets the references of the "
        f"{test_set.id}: {judge.cost(list(filter(variant.applies_to, test_set.items)))}."
        for variant, judge in task.variants(Judge)
        for test_set in challenge.test_sets(task.number)
    ]
