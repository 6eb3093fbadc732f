"""deltaBLEU (Galley et al. 2015) with MEDIQA's settings: references count by their weights."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from evaluator.arrays import np
from evaluator.items import Answer, Item
from evaluator.metrics.answers.overlap import ngrams
from evaluator.metrics.base import Floats, Metric, Rows, share
from evaluator.metrics.texts import bleu
from evaluator.reading.words import Tokens, words

_HAN = re.compile("[\u4e00-\u9fff]")


@cache
def _chinese() -> Callable[[str], str]:
    from sacrebleu.tokenizers.tokenizer_zh import TokenizerZh

    return TokenizerZh()


class DeltaBleu(Metric):
    """The columns are each order's matches and totals, and the answer's and the reference's length."""

    range = (0, 100)

    def __init__(self, *, official: bool) -> None:
        self.is_official = official
        self.name, self.title = ("deltableu", "deltaBLEU") if official else ("weighted_bleu", "Weighted BLEU")

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        is_chinese = 2 * sum(bool(_HAN.search(item.references[0])) for item in items) > len(items)

        def tokens(text: str) -> Tokens:
            if not self.is_official:
                return words(text)
            return tuple(_chinese()(text.rstrip()).split()) if is_chinese else bleu.tokens(text.rstrip())

        rows = np.zeros((len(items), 10))
        for row, item, answer in zip(rows, items, answers, strict=True):
            # The official code puts the answer in lower case, and forgets the references.
            ours = tokens(answer.text.lower() if self.is_official else answer.text)
            theirs = list(map(tokens, item.references))
            weights = item.weights or [1] * len(theirs)
            for order in range(4):
                given, wanted = (
                    ngrams(ours, order + 1),
                    [ngrams(reference, order + 1) for reference in theirs],
                )
                for gram, count in given.items():
                    if holders := [
                        (own[gram], weight)
                        for own, weight in zip(wanted, weights, strict=True)
                        if gram in own
                    ]:
                        counts, own_weights = zip(*holders, strict=True)
                        row[order] += min(count, max(counts)) * max(own_weights)
                row[4 + order] = given.total() * max(weights)
            row[8:] = len(ours), min(map(len, theirs), key=lambda length: (abs(length - len(ours)), length))
        return rows

    def value(self, sums: Floats) -> Floats:
        matches, totals = sums[..., :4], sums[..., 4:8]
        # Each further order without a match counts half as much of one.
        smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1))
        logs = np.log(np.where(totals > 0, share(smoothed, totals), 1))
        precision = np.exp(share(logs.sum(axis=-1), (totals > 0).sum(axis=-1))) * matches.any(axis=-1)
        return np.asarray(100 * precision * np.exp(np.minimum(0, 1 - share(sums[..., 9], sums[..., 8]))))
