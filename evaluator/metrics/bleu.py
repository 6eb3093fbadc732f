"""Corpus BLEU-4 (Papineni et al. 2002), unsmoothed and case-sensitive, on mteval-v13a tokens."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, reduce
from operator import or_

import numpy as np

from evaluator.items import Answer, Item
from evaluator.metrics.base import Floats, Metric, Rows, share
from evaluator.metrics.overlap import Tokens, ngrams, shared

_ORDERS = (1, 2, 3, 4)


@cache
def _tokenizer() -> Callable[[str], str]:
    from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

    return Tokenizer13a()


def tokens(text: str) -> Tokens:
    return tuple(_tokenizer()(text).split())


@lru_cache(maxsize=8192)
def _grams(text: str) -> list[Counter[Tokens]]:
    words = tokens(text)
    return [ngrams(words, n) for n in _ORDERS]


def _counts(references: tuple[str, ...], candidate: str) -> list[int]:
    """Matches for each order, the candidate's n-grams for each order, and the reference's length."""
    ours, theirs = _grams(candidate), [_grams(reference) for reference in references]
    matches = [shared(grams, reduce(or_, others)) for grams, *others in zip(ours, *theirs, strict=True)]
    return [*matches, *(grams.total() for grams in ours), min(grams[0].total() for grams in theirs)]


class Bleu(Metric):
    name, title = "bleu", "BLEU"

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        pairs = [(item.references, answer.text) for item, answer in zip(items, answers, strict=True)]
        counts = {pair: _counts(*pair) for pair in set(pairs)}
        return np.array([counts[pair] for pair in pairs], dtype=np.float64)

    def value(self, sums: Floats) -> Floats:
        precision = np.prod(share(sums[..., :4], sums[..., 4:8]), axis=-1) ** 0.25
        brevity = np.exp(np.minimum(0, 1 - share(sums[..., 8], sums[..., 4])))
        return np.asarray(precision * brevity)
