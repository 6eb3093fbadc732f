"""Accuracy, and macro precision, recall and F1, where `a; b` is a set of labels."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from evaluator.items import Answer, Item
from evaluator.metrics.base import Floats, MeanMetric, Metric, Rows, share


@lru_cache(maxsize=4096)
def labels(text: str) -> frozenset[str]:
    """Order, letter case, spacing and a final period make no difference."""
    return frozenset(" ".join(part.split()).rstrip(". ") for part in text.casefold().split(";")) - {""}


def _given(answer: Answer) -> frozenset[str]:
    return labels(";".join(answer.parts) or answer.text)


def _is_right(item: Item, answer: Answer) -> bool:
    return _given(answer) in map(labels, item.references)


class Accuracy(MeanMetric):
    name, title = "accuracy", "Accuracy"

    def item_score(self, item: Item, answer: Answer) -> float:
        return _is_right(item, answer)


class _Macro(Metric):
    """Three columns for each label: hits, times predicted, and times in a reference."""

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        from scipy.sparse import csr_array

        known = sorted({label for item in items for label in labels(item.references[0])})
        column = {label: 3 * position for position, label in enumerate(known)}
        columns: list[int] = []
        starts = [0]
        for item, answer in zip(items, answers, strict=True):
            truth = labels(item.references[0])
            # Further references are other wordings of the first, which alone defines the labels.
            given = truth if _is_right(item, answer) else _given(answer)
            columns += [column[label] for label in given & truth]
            columns += [column[label] + 1 for label in given if label in column]
            columns += [column[label] + 2 for label in truth]
            starts.append(len(columns))
        return csr_array((np.ones(len(columns)), columns, starts), shape=(len(items), 3 * len(known)))

    def value(self, sums: Floats) -> Floats:
        hits, predicted, true = sums[..., 0::3], sums[..., 1::3], sums[..., 2::3]
        # A label that these rows' references lack has no hits, so it adds nothing to the sum either.
        return share(share(hits, self.out_of(predicted, true)).sum(axis=-1), (true > 0).sum(axis=-1))

    @abstractmethod
    def out_of(self, predicted: Floats, true: Floats) -> Floats:
        """What a label's hits are divided by."""


class Precision(_Macro):
    name, title = "precision", "Precision"

    def out_of(self, predicted: Floats, true: Floats) -> Floats:
        return predicted


class Recall(_Macro):
    name, title = "recall", "Recall"

    def out_of(self, predicted: Floats, true: Floats) -> Floats:
        return true


class F1(_Macro):
    name, title = "f1", "F1"

    def out_of(self, predicted: Floats, true: Floats) -> Floats:
        return (predicted + true) / 2
