"""The number, or the yes or no, that a reply gives."""

import re

from evaluator.metrics.chosen import chosen_letter
from evaluator.metrics.replies import final_answer
from evaluator.metrics.words import NUMBERS

# A digit that follows a letter belongs to a name or a unit, such as T2 or cm3.
_NUMBER = re.compile(
    r"(?<![\w^.])-?(?:[1-9]\d{0,2}(?:,\d{3})++(?!\d)(?:\.\d++)?|\d++(?:[.,]\d++)?|\.\d++)(?:[eE][-+]?\d{1,2}(?!\d))?",
    re.ASCII,
)
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?!\d).*")
_NUMBER_WORD = re.compile(rf"\b(?:{'|'.join(NUMBERS)})\b")
_YES_OR_NO = {"Y": "yes", "N": "no"}


def number_in(reply: str) -> float | None:
    """The first. `1,500.5` has a thousands separator, and `1,5` a decimal comma."""
    if found := _NUMBER.search(answer := final_answer(reply)):
        return float(found[0].replace(",", "" if _GROUPED.fullmatch(found[0]) else "."))
    return float(NUMBERS[found[0]]) if (found := _NUMBER_WORD.search(answer.lower())) else None


def yes_or_no(reply: str) -> str:
    """Nothing where it says both, or neither."""
    return _YES_OR_NO.get(chosen_letter(reply, _YES_OR_NO), "")
