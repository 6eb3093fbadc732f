"""The number, or the yes or no, that a reply gives."""

import re

from evaluator.metrics.chosen import chosen_letter
from evaluator.metrics.replies import final_answer, plain
from evaluator.metrics.words import NUMBERS

# A digit that follows a letter belongs to a name or a unit, such as T2 or cm3.
_NUMBER = re.compile(
    r"(?<![\w^.])(?<![A-Za-z]-)-?(?:[1-9]\d{0,2}(?:,\d{3})++(?!\d)(?:\.\d++)?|\d++(?:[.,]\d++)?|\.\d++)(?:[eE][-+]?\d{1,2}(?!\d))?",
    re.ASCII,
)
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?!\d).*")
_TENS = {
    word: 10 * n
    for n, word in enumerate(
        ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"], 2
    )
}
_NUMBER_WORD = re.compile(
    rf"(?i)\b(?=[a-z])(?:({'|'.join(_TENS)})(?:[ -]({'|'.join(NUMBERS)}))?|({'|'.join(NUMBERS)}))\b"
)
_YES_OR_NO = {"Y": "yes", "N": "no"}
_IN_CHINESE = re.compile(
    r"(不(?:是|包含|存在|可以|正常|健康|\b)|否|没有?|无(?!法))的?|(是(?!否|不)|有(?!没|可能)|对\b|包含|存在|可以)的?"
)
_CHINESE_NUMBER = re.compile(r"([零一二三四五六七八九十两])(?:[个处块]|厘米|毫米|\W*\Z)")
_WORD_ENDINGS = re.compile(r"(?i)( hundred)(?: and)? ?| and a half")


def find_number(text: str) -> tuple[float, int, int] | None:
    """The first, and where it stands. `1,500.5` has a thousands separator, and `1,5` a decimal comma."""
    digits = _NUMBER.search(text)
    if (word := _NUMBER_WORD.search(text, 0, digits.start() if digits else len(text))) and word[
        0
    ].lower() != "one" * bool(digits):
        ones = NUMBERS.get((word[2] or word[3] or "").lower(), 0)
        value, end = _TENS.get((word[1] or "").lower(), 0) + float(ones), word.end()
        if ending := _WORD_ENDINGS.match(text, end):
            rest = (
                ending[1]
                and _NUMBER_WORD.match(text, ending.end())
                and find_number(text[ending.end() :][:40])
            )
            value = value * 100 + (rest[0] if rest else 0) if ending[1] else value + 0.5
            end = ending.end() + (rest[2] if rest else 0)
        return value, word.start(), end
    if digits:
        return float(digits[0].replace(",", "" if _GROUPED.fullmatch(digits[0]) else ".")), *digits.span()
    if found := _CHINESE_NUMBER.search(text):
        return float("零一二三四五六七八九十".index(found[1].replace("两", "二"))), *found.span(1)
    return None


def number_in(reply: str) -> float | None:
    return found[0] if (found := find_number(final_answer(reply))) else None


def yes_or_no(reply: str) -> str:
    """Nothing where it says both, or neither."""
    if not reply.isascii() and (found := _IN_CHINESE.match(final_answer(reply))):
        return "no" if found[1] else "yes"
    if (bare := plain(final_answer(reply))) in ("true", "false"):
        return "yes" if bare == "true" else "no"
    return _YES_OR_NO.get(chosen_letter(reply, _YES_OR_NO), "")


def is_yes_or_no(reference: str) -> bool:
    """As opposed to a sentence that starts with one, such as "no fatty liver"."""
    return plain(reference) in ("yes", "no", "true", "false") or bool(_IN_CHINESE.fullmatch(plain(reference)))
