"""What the metrics of word overlap share."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence

from evaluator.arrays import np
from evaluator.items import Answer, Item
from evaluator.metrics.base import MeanMetric, Rows
from evaluator.reading.words import Tokens


def ngrams(tokens: Tokens, n: int) -> Counter[Tokens]:
    return Counter(zip(*(tokens[start:] for start in range(n)), strict=False))


def shared(one: Counter[Tokens], other: Counter[Tokens]) -> int:
    """Each n-gram counts as often as the side that has it least."""
    return sum(min(one[gram], other[gram]) for gram in one.keys() & other.keys())


class BestPair(MeanMetric):
    """An item takes its best pair of a candidate and a reference."""

    @abstractmethod
    def pair_score(self, candidate: str, reference: str) -> float: ...

    def item_score(self, item: Item, answer: Answer) -> float:
        return max(self.pair_score(text, reference) for text in answer.texts for reference in item.references)

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        # Medical answers repeat: 1,526 rows of Kvasir-VQA hold 272 different pairs.
        pairs = [(item.references, answer) for item, answer in zip(items, answers, strict=True)]
        scores = {
            pair: self.item_score(item, pair[1])
            for pair, item in dict(zip(pairs, items, strict=True)).items()
        }
        return np.column_stack([[scores[pair] for pair in pairs], np.ones(len(pairs))])
