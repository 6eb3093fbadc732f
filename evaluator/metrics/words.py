"""The words of an answer, in any script."""

from functools import lru_cache

import regex

from evaluator.metrics.replies import final_answer, normalised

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


@lru_cache(maxsize=8192)
def words(text: str) -> Tokens:
    """Of its final answer. A text of marks alone, such as "-", is one word."""
    answer = normalised(final_answer(text)).casefold().replace("≤", "<=").replace("≥", ">=")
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
