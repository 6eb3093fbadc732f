"""Corpus BLEU-4 (Papineni et al. 2002), unsmoothed. MEDVQA-GI's is case-sensitive, on mteval-v13a tokens."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, reduce
from operator import or_

from evaluator.arrays import np
from evaluator.items import Answer, Item
from evaluator.metrics.answers.overlap import ngrams, shared
from evaluator.metrics.base import Floats, Metric, Rows, share
from evaluator.reading.words import Tokens, words

_ORDERS = (1, 2, 3, 4)


@cache
def _tokenizer() -> Callable[[str], str]:
    from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

    return Tokenizer13a()


def tokens(text: str) -> Tokens:
    return tuple(_tokenizer()(text).split())


@lru_cache(maxsize=8192)
def _grams(text: str, official: bool) -> list[Counter[Tokens]]:
    own = tokens(text) if official else words(text)
    return [ngrams(own, n) for n in _ORDERS]


def _counts(references: tuple[str, ...], candidate: str, official: bool) -> list[int]:
    """Matches for each order, the candidate's n-grams for each order, and the reference's length."""
    ours, theirs = _grams(candidate, official), [_grams(reference, official) for reference in references]
    matches = [shared(grams, reduce(or_, others)) for grams, *others in zip(ours, *theirs, strict=True)]
    return [*matches, *(grams.total() for grams in ours), min(grams[0].total() for grams in theirs)]


class Bleu(Metric):
    name, title = "bleu", "BLEU"

    def __init__(self, *, official: bool) -> None:
        self.is_official, self.version = official, 1 if official else 2

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        pairs = [(item.references, answer.text) for item, answer in zip(items, answers, strict=True)]
        counts = {pair: _counts(*pair, self.is_official) for pair in set(pairs)}
        return np.array([counts[pair] for pair in pairs], dtype=np.float64)

    def value_as_of(self, version: int) -> Callable[[Floats], Floats]:
        return Bleu(official=version == 1).value

    def value(self, sums: Floats) -> Floats:
        # Unofficially, orders that all answers are too short for are left out (sacreBLEU's effective order).
        counts = (sums[..., 4:8] > 0) | self.is_official
        shares = np.where(counts, share(sums[..., :4], sums[..., 4:8]), 1)
        precision = np.prod(shares, axis=-1) ** (1 / np.maximum(counts.sum(axis=-1), 1)) * counts.any(axis=-1)
        brevity = np.exp(np.minimum(0, 1 - share(sums[..., 8], sums[..., 4])))
        return np.asarray(precision * brevity)
