"""ROUGE-1, -2 and -L (Lin 2004) as the mean of each row's F1, unstemmed."""

import re
from collections.abc import Sequence
from functools import lru_cache

from evaluator.items import Answer
from evaluator.metrics.answers.overlap import BestPair, ngrams, shared
from evaluator.reading.words import Tokens, words


@lru_cache(maxsize=8192)
def tokens(text: str) -> Tokens:
    """The official ones are ASCII letters and digits alone."""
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
    def __init__(self, order: int | str, *, official: bool) -> None:
        self.name, self.title, self.is_official = f"rouge{order}", f"ROUGE-{order}", official
        self.version, self._tokens = (1, tokens) if official else (2, words)

    def caution(self, answers: Sequence[Answer]) -> str | None:
        if self.is_official and any(re.search(r"[<>≤≥]\s*\d", answer.text) for answer in answers):
            return (
                "The official ROUGE ignores < and >, so it cannot tell <5mm from >5mm. The other metrics can."
            )
        return None


class RougeN(_Rouge):
    def __init__(self, n: int, *, official: bool) -> None:
        super().__init__(n, official=official)
        self._n = n

    def pair_score(self, candidate: str, reference: str) -> float:
        given, wanted = self._tokens(candidate), self._tokens(reference)
        # Otherwise a right answer of one word has no pair to be right in.
        if given == wanted and given and not self.is_official:
            return 1
        ours, theirs = ngrams(given, self._n), ngrams(wanted, self._n)
        overlap = shared(ours, theirs)
        return overlap and 2 * overlap / (ours.total() + theirs.total())


class RougeL(_Rouge):
    def __init__(self, *, official: bool) -> None:
        super().__init__("L", official=official)

    def pair_score(self, candidate: str, reference: str) -> float:
        return subsequence_f1(self._tokens(candidate), self._tokens(reference))


def subsequence_f1(ours: Tokens, theirs: Tokens) -> float:
    overlap = common_subsequence(theirs, ours)
    return overlap and 2 * overlap / (len(ours) + len(theirs))
