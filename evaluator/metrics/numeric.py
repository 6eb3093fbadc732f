"""Whether an answer's number is near the reference's, in whichever unit it is given."""

import re
from typing import NamedTuple

from evaluator.items import Answer, Item
from evaluator.metrics.base import MeanMetric
from evaluator.metrics.readings import find_number
from evaluator.metrics.replies import final_answer, normalised

# By what is measured: each unit's spellings, and its size.
_UNITS: dict[str, dict[str, float]] = {
    "volume": {
        r"mm\^?3|cubic millimet\w+": 1e-3,
        r"cm\^?3|cc|ml|millilit\w+|cubic centimet\w+": 1,
        r"l|lit(er|re)s?": 1e3,
    },
    "area": {r"mm\^?2|square millimet\w+": 1, r"cm\^?2|square centimet\w+": 100},
    "length": {
        r"[uμ]m|micron\w*|micromet\w+": 1e-3,
        r"mm|millimet\w+|毫米": 1,
        r"cm|centimet\w+|厘米": 10,
        r"m|met(er|re)s?": 1e3,
    },
    "mass": {r"mg|milligram\w*": 1e-3, r"g|grams?": 1, r"kg|kilogram\w*": 1e3},
}
# The unit of "12 x 8 mm" and "5-10 mm" comes after the last number.
_FURTHER_NUMBERS = r"(?: ?(?:x|\u00d7|by|-|to) ?[\d.,]+)*[ -]?"
_BOUND = re.compile(
    r"(<|\u2264|less than|under|below)[= ]*\Z|(>|\u2265|more than|greater than|over|above)[= ]*\Z"
)
_ALTERNATIVE = re.compile(r" ?[a-z%]{0,12}\d?(?:,? or |; |, )(?:about )?\d")


class Quantity(NamedTuple):
    value: float
    measures: str
    unit: float
    # 1 for "less than" and 2 for "more than".
    bound: int


def quantity_in(reply: str) -> Quantity | None:
    """The first, unless others are offered in its place."""
    if not (found := find_number(text := normalised(final_answer(reply)).lower())):
        return None
    value, start, end = found
    if _ALTERNATIVE.match(text, end):
        return None
    bound = (bounded := _BOUND.search(text[:start])) and bounded.lastindex
    for measures, units in _UNITS.items():
        for spelling, size in units.items():
            if re.match(rf"{_FURTHER_NUMBERS}(?:{spelling})(?![a-z0-9])", text[end : end + 60]):
                return Quantity(value, measures, size, bound or 0)
    return Quantity(value, "", 1, bound or 0)


class Numeric(MeanMetric):
    name, title = "numeric", "Numeric accuracy"

    def __init__(self, tolerance: float = 0.1) -> None:
        self._tolerance = tolerance

    @property
    def signature(self) -> str:
        return str(self._tolerance)

    def item_score(self, item: Item, answer: Answer) -> float | None:
        if not (wanted := [one for one in map(quantity_in, item.references) if one]):
            return None
        given = quantity_in(answer.text)
        return any(self._is_near(given, one) for one in wanted) if given else 0

    def _is_near(self, given: Quantity, wanted: Quantity) -> bool:
        """A number without a unit is taken to be in the other's."""
        has_units = given.measures and wanted.measures
        if given.bound != wanted.bound or (has_units and given.measures != wanted.measures):
            return False
        value = given.value * (given.unit / wanted.unit if has_units else 1)
        return abs(value - wanted.value) <= (self._tolerance + 1e-9) * abs(wanted.value)
