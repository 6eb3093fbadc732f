"""One metric's value, with the replies read as the portal reads them."""

from evaluator.items import Answer
from evaluator.metrics import METRICS
from evaluator.reading.reader import read_references, read_replies


def statistics(metric, items, answers):
    if metric.scores_reading:
        items, answers = read_references(items), read_replies(items, answers)
    return metric.statistics(items, answers)


def value(metric, items, answers):
    metric = METRICS.get(metric, metric)
    answers = [Answer(answer) if isinstance(answer, str) else answer for answer in answers]
    sums = statistics(metric, items, answers).sum(axis=0)
    return metric.value(sums) if sums.any() else None
