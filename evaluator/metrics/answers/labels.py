"""Accuracy, and macro precision, recall and F1, where `a; b` is a set of labels."""

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from evaluator.arrays import np
from evaluator.items import Answer, Item
from evaluator.metrics.answers.overlap import BestPair
from evaluator.metrics.base import Floats, MeanMetric, Metric, Rows, share
from evaluator.reading.replies import plain
from evaluator.reading.words import essence


@lru_cache(maxsize=4096)
def labels(text: str) -> frozenset[str]:
    """Of its first paragraph, after any line that leads into a list."""
    first = re.sub(r"\A.*:\n\s*", "", text).partition("\n\n")[0]
    return frozenset(map(plain, re.split(r"[;\n]", first))) - {""}


def _given(answer: Answer) -> frozenset[str]:
    return frozenset().union(*map(labels, answer.texts))


def _is_right(item: Item, answer: Answer) -> bool:
    given, wanted = _given(answer), list(map(labels, item.references))
    # A table may hold a set of labels as a list.
    return bool(given) and (given in wanted or given == frozenset().union(*wanted))


class Accuracy(MeanMetric):
    name, title, version = "accuracy", "Accuracy", 2

    def item_score(self, item: Item, answer: Answer) -> float:
        return _is_right(item, answer)


class AnswerAccuracy(BestPair):
    """For short phrases, in which marks and articles do not matter."""

    name, title = "answer_accuracy", "Answer accuracy"

    def pair_score(self, candidate: str, reference: str) -> float:
        given = essence(candidate)
        return bool(given) and given == essence(reference)


class _Macro(Metric):
    """Three columns for each label: hits, times predicted, and times in a reference. Others share three."""

    version = 2

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        from scipy.sparse import csr_array

        known = sorted({label for item in items for label in labels(item.references[0])})
        column = {label: 3 * position for position, label in enumerate(known)}
        columns: list[int] = []
        starts, other = [0], 3 * len(known)
        for item, answer in zip(items, answers, strict=True):
            truth = labels(item.references[0])
            # Further references are other wordings of the first, which alone defines the labels.
            given = truth if _is_right(item, answer) else _given(answer)
            columns += [column[label] for label in given & truth]
            columns += [column.get(label, other) + 1 for label in given]
            columns += [column[label] + 2 for label in truth]
            starts.append(len(columns))
        rows = csr_array((np.ones(len(columns)), columns, starts), shape=(len(items), other + 3))
        rows.sum_duplicates()
        return rows

    def value_as_of(self, version: int) -> Callable[[Floats], Floats]:
        return partial(self.value, counts_strays=version > 1)

    def value(self, sums: Floats, *, counts_strays: bool = True) -> Floats:
        hits, predicted, true = sums[..., 0::3], sums[..., 1::3], sums[..., 2::3]
        # As labels of their own, free texts would outnumber the real ones and decide the mean.
        stray = (predicted * (true == 0)).sum(axis=-1, keepdims=True) * counts_strays
        predicted = predicted + share(stray, true.sum(axis=-1, keepdims=True)) * true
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
