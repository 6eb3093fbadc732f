"""VQA-Med 2021's accuracy, and its BLEU as NLTK 3.2.2 computed it."""

import math
import re
import string
from collections.abc import Sequence
from functools import cache, lru_cache
from statistics import fmean
from typing import Any

from evaluator.items import Answer, Item
from evaluator.metrics.answers.overlap import BestPair, ngrams, shared
from evaluator.metrics.base import Floats, rounded
from evaluator.metrics.benchmarks.vqa_med_words import CONTRACTIONS, NUMBER_WORDS, STOP_WORDS
from evaluator.reading.words import Tokens

_MARKS = ';/[]"{}()=+\\_-><@`,?!'
# The official code passes a regular expression's flag, which is 32, as the number of replacements.
_MOST_PERIODS = 32
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_FUSED = re.compile(r"\b(can(?=not\b)|gim(?=me\b)|gon(?=na\b)|got(?=ta\b)|lem(?=me\b)|wan(?=na(?!\S)))(\w+)")
_USUAL_QUESTIONS_AN_IMAGE = 5


@lru_cache(maxsize=8192)
def normalise(text: str) -> str:
    has_grouped_number = re.search(r"\d,\d", text)
    changes = {
        ord(mark): "" if has_grouped_number or f" {mark}" in text or f"{mark} " in text else " "
        for mark in _MARKS
    }
    words = re.sub(r"\.(?!\d)", "", text.translate(changes), count=_MOST_PERIODS).lower().split()
    kept = (NUMBER_WORDS.get(word, word) for word in words if word not in ("a", "an", "the"))
    return " ".join(CONTRACTIONS.get(word, word) for word in kept)


@cache
def stemmer() -> Any:
    from nltk.stem.snowball import EnglishStemmer

    return EnglishStemmer()


@lru_cache(maxsize=8192)
def _tokens(text: str) -> Tokens:
    words = _FUSED.sub(r" \1 \2 ", text.lower().translate(_NO_PUNCTUATION)).split()
    return tuple(stemmer().stem(word) for word in words if word not in STOP_WORDS)


class _Official(BestPair):
    is_official = True

    def value(self, sums: Floats) -> Floats:
        return rounded(super().value(sums), 4)


class VqaMedAccuracy(_Official):
    name, title = "accuracy", "Accuracy"

    def pair_score(self, candidate: str, reference: str) -> float:
        return normalise(re.sub(r"[\t\n]", " ", candidate).strip()) == normalise(reference)


class VqaMedBleu(_Official):
    name, title = "bleu", "BLEU"

    def pair_score(self, candidate: str, reference: str) -> float:
        ours, theirs = _tokens(candidate), _tokens(reference)
        matches = [shared(ngrams(ours, n), ngrams(theirs, n)) for n in (1, 2, 3, 4)]
        if not matches[0]:
            return not ours and not theirs
        # Orders without a match are left out, and the exponent stays a quarter.
        precision = math.prod(count / (len(ours) - order) for order, count in enumerate(matches) if count)
        return float(precision**0.25 * min(1, math.exp(1 - len(theirs) / len(ours))))

    def caution(self, answers: Sequence[Answer]) -> str | None:
        count = fmean(len(answer.texts) for answer in answers)
        if count > _USUAL_QUESTIONS_AN_IMAGE:
            return (
                f"There are {count:.0f} questions an image. The official BLEU counts only the best, so a "
                "long list of generic ones scores well; question_f1 counts them all."
            )
        return None


class VqaMedMeanBleu(VqaMedBleu):
    """Every candidate counts, so padding the list costs."""

    name, title = "mean_bleu", "Mean BLEU"
    is_official, takes_whole_reply = False, True

    def item_score(self, item: Item, answer: Answer) -> float:
        return fmean(VqaMedBleu.item_score(self, item, Answer(candidate)) for candidate in answer.texts)
