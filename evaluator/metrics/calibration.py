"""Whether an answer's confidence says how often it is right. An answer that gives none claims to be sure."""

from collections.abc import Sequence

import numpy as np

from evaluator.items import Answer, Item
from evaluator.metrics.base import Floats, Metric, Rows, share
from evaluator.metrics.lenient import leniently_right

_BINS = 10


def _gaps(items: Sequence[Item], answers: Sequence[Answer]) -> tuple[Floats, Floats]:
    confidence = np.array(
        [1 if answer.confidence is None else answer.confidence for answer in answers], float
    )
    return confidence, confidence - leniently_right(items, answers)


class CalibrationError(Metric):
    """The expected calibration error (Naeini et al. 2015). The columns are each bin's gap, and the count."""

    name, title, direction = "calibration", "Calibration error", "lower"

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        (confidence, gaps), rows = _gaps(items, answers), np.zeros((len(items), _BINS + 1))
        rows[np.arange(len(items)), np.minimum(confidence * _BINS, _BINS - 1).astype(int)] = gaps
        rows[:, -1] = 1
        return rows

    def value(self, sums: Floats) -> Floats:
        return share(np.abs(sums[..., :-1]).sum(axis=-1), sums[..., -1])


class Brier(Metric):
    name, title, direction = "brier", "Brier score", "lower"

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        return np.column_stack([_gaps(items, answers)[1] ** 2, np.ones(len(items))])
