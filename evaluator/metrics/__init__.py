"""Every metric, by the id that `challenge.toml` uses."""

from evaluator.metrics.base import Metric
from evaluator.metrics.labels import F1, Accuracy, Precision, Recall

METRICS: dict[str, Metric] = {metric.name: metric for metric in (Accuracy(), Precision(), Recall(), F1())}
