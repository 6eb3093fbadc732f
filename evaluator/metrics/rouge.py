"""ROUGE-1, -2 and -L (Lin 2004) as the mean of each row's F1, unstemmed, on ASCII letters and digits."""

import re
from collections.abc import Sequence
from functools import lru_cache

from evaluator.items import Answer
from evaluator.metrics.overlap import BestPair, Tokens, ngrams, shared


@lru_cache(maxsize=8192)
def tokens(text: str) -> Tokens:
    return tuple(re.findall(r"[a-z0-9]+", text.lower()))


def common_subsequence(one: Tokens, other: Tokens) -> int:
    """The length of the longest, with a bit for each token of `one` (Hyyrö 2004)."""
    places: dict[str, int] = {}
    for position, token in enumerate(one):
        places[token] = places.get(token, 0) | 1 << position
    unused = everything = (1 << len(one)) - 1
    for token in other:
        matched = unused & places.get(token, 0)
        unused = ((unused + matched) | (unused - matched)) & everything
    return len(one) - unused.bit_count()


class _Rouge(BestPair):
    def caution(self, answers: Sequence[Answer]) -> str | None:
        if any(re.search(r"[<>≤≥]\s*\d", answer.text) for answer in answers):
            return "ROUGE ignores < and >, so it cannot tell <5mm from >5mm. Accuracy and F1 can."
        return None


class RougeN(_Rouge):
    def __init__(self, n: int) -> None:
        self.name, self.title, self._n = f"rouge{n}", f"ROUGE-{n}", n

    def pair_score(self, candidate: str, reference: str) -> float:
        ours, theirs = ngrams(tokens(candidate), self._n), ngrams(tokens(reference), self._n)
        overlap = shared(ours, theirs)
        return overlap and 2 * overlap / (ours.total() + theirs.total())


class RougeL(_Rouge):
    name, title = "rougeL", "ROUGE-L"

    def pair_score(self, candidate: str, reference: str) -> float:
        ours, theirs = tokens(candidate), tokens(reference)
        overlap = common_subsequence(theirs, ours)
        return overlap and 2 * overlap / (len(ours) + len(theirs))
