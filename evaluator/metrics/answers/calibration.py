"""Whether an answer's confidence says how often it is right. An answer that gives none claims to be sure."""

from collections.abc import Sequence

from evaluator.arrays import np
from evaluator.items import Answer, Item
from evaluator.metrics.answers.lenient import TokenOverlap, is_leniently_right
from evaluator.metrics.base import Floats, Metric, Rows, share
from evaluator.reading.words import words

_BINS = 10
_MOST_WORDS = 3


def _gaps(items: Sequence[Item], answers: Sequence[Answer]) -> tuple[Floats, Floats]:
    confidence = np.array(
        [1 if answer.confidence is None else answer.confidence for answer in answers], float
    )
    # A sentence is seldom right word for word, so it counts as far as it overlaps.
    overlap = TokenOverlap(counts_length=True).statistics(items, answers)[:, 0]
    is_sentence = [
        len(words(item.references[0])) > _MOST_WORDS and not item.inputs.get("options") for item in items
    ]
    is_right = list(map(is_leniently_right, items, answers))
    return confidence, confidence - np.maximum(is_right, overlap * is_sentence)


class CalibrationError(Metric):
    """The expected calibration error (Naeini et al. 2015). The columns are each bin's gap, and the count."""

    name, title, direction = "calibration", "Calibration error", "lower"

    def caution(self, answers: Sequence[Answer]) -> str | None:
        is_silent = all(answer.confidence is None for answer in answers)
        return 'No answer has a "confidence", so each counts as certain.' if is_silent else None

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
