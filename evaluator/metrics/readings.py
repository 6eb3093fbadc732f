"""The number, or the yes or no, that a reply gives."""

import re

from evaluator.metrics.chosen import chosen_letter
from evaluator.metrics.replies import final_answer, plain
from evaluator.metrics.words import NUMBERS

# A digit that follows a letter belongs to a name or a unit, such as T2 or cm3.
_NUMBER = re.compile(
    r"(?<![\w^.])-?(?:[1-9]\d{0,2}(?:,\d{3})++(?!\d)(?:\.\d++)?|\d++(?:[.,]\d++)?|\.\d++)(?:[eE][-+]?\d{1,2}(?!\d))?",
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
    r"(不是?|否|没有?|无|不(?:包含|存在|可以|正常|健康))(?:的|\W|\Z)|(是|有|对|包含|存在|可以)(?:的|\W|\Z)"
)


def find_number(text: str) -> tuple[float, int, int] | None:
    """The first, and where it stands. `1,500.5` has a thousands separator, and `1,5` a decimal comma."""
    digits = _NUMBER.search(text)
    if (word := _NUMBER_WORD.search(text, 0, digits.start() if digits else len(text))) and word[
        0
    ].lower() != "one" * bool(digits):
        ones = NUMBERS.get((word[2] or word[3] or "").lower(), 0)
        return _TENS.get((word[1] or "").lower(), 0) + float(ones), *word.span()
    if digits:
        return float(digits[0].replace(",", "" if _GROUPED.fullmatch(digits[0]) else ".")), *digits.span()
    return None


def number_in(reply: str) -> float | None:
    return found[0] if (found := find_number(final_answer(reply))) else None


def yes_or_no(reply: str) -> str:
    """Nothing where it says both, or neither."""
    if not reply.isascii() and (found := _IN_CHINESE.match(final_answer(reply))):
        return "no" if found[1] else "yes"
    return _YES_OR_NO.get(chosen_letter(reply, _YES_OR_NO), "")


def is_yes_or_no(reference: str) -> bool:
    """As opposed to a sentence that starts with one, such as "no fatty liver"."""
    return plain(reference) in ("yes", "no") or bool(_IN_CHINESE.fullmatch(plain(reference)))
