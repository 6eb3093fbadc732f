"""The words of an answer, in any script."""

from functools import lru_cache

import regex

from evaluator.reading.replies import normalised

Tokens = tuple[str, ...]
# These scripts put no space between words, so each character counts as one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# Signs carry meaning: <5mm is not >5mm, nor HER2+ HER2.
_WORD = regex.compile(
    rf"(?V1)[[{_UNSPACED}]--\p{{P}}]\p{{M}}*|[<>]=?|\+|(?:(?<![\w.])-)?\d+(?:\.\d+)?"
    rf"|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]][[\p{{L}}\p{{M}}\d]--[{_UNSPACED}]]*"
)
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMBER_WORDS += " thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
NUMBERS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())}
_EMPTY_WORDS = frozenset(
    [
        "a",
        "an",
        "the",
        "this",
        "that",
        "these",
        "those",
        "it",
        "its",
        "there",
        "is",
        "are",
        "was",
        "were",
        "be",
        "been",
        "being",
        "has",
        "have",
        "do",
        "does",
        "did",
        "can",
        "of",
        "in",
        "on",
        "at",
        "to",
        "from",
        "with",
        "by",
        "for",
        "as",
        "and",
        "any",
        "some",
        "what",
        "which",
        "where",
        "how",
        "you",
        "i",
        "s",
        "image",
        "picture",
        "scan",
        "photo",
        "figure",
        "show",
        "shown",
        "see",
        "seen",
        "visible",
        "present",
        "appear",
        "located",
        "evidence",
        "sign",
    ]
)
_SINGULARS = {"feet": "foot", "teeth": "tooth", "metastases": "metastasis", "bronchi": "bronchus"}


@lru_cache(maxsize=8192)
def words(text: str) -> Tokens:
    """A text of marks alone, such as "-", is one word."""
    answer = normalised(text).casefold().replace("≤", "<=").replace("≥", ">=")
    return tuple(_WORD.findall(answer) or answer.split())


@lru_cache(maxsize=8192)
def essence(text: str) -> Tokens:
    """Also without articles, and with numbers as digits. A later "a" may be a type or a grade."""
    own = words(text)
    kept = [
        word
        for at, word in enumerate(own)
        if word not in ("the", "an") and (word != "a" or at or not own[1:])
    ]
    return tuple(NUMBERS.get(word, word) for word in kept)


@lru_cache(maxsize=8192)
def content_words(text: str) -> Tokens:
    """In the singular, and without the English words that any answer may have."""
    own = essence(text)
    # A later "a" may be a type or a grade.
    kept = [
        singular(word)
        for position, word in enumerate(own, start=1)
        if not {word, singular(word)} & _EMPTY_WORDS or (word == "a" and position == len(own))
    ]
    return tuple(kept)


def singular(word: str) -> str:
    if word in _SINGULARS:
        return _SINGULARS[word]
    if len(word) < 4 or word.endswith(("ss", "us", "is")):
        return word
    if word.endswith("ies"):
        return f"{word[:-3]}y"
    if word.endswith(("sses", "uses", "xes", "ches")):
        return word[:-2]
    return word[:-1] if word.endswith(("s", "ae")) else word
