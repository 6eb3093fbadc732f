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
        r"inch(es)?": 25.4,
    },
    "mass": {r"mg|milligram\w*": 1e-3, r"g|grams?": 1, r"kg|kilogram\w*": 1e3},
}
# The unit of "12 x 8 mm" and "5-10 mm" comes after the last number.
_FURTHER_NUMBERS = r"(?: ?(?:x|\u00d7|\u00b1|by|-|to) ?[\d.,]+)*[ -]?"
_BOUND = re.compile(
    r"(<|\u2264|(?:less|smaller|fewer) than|under|below)[= ]*\Z|(>|\u2265|(?:more|greater|larger|bigger) than"
    r"|over|above)[= ]*\Z|(\bnot? |n't )\Z"
)
_UNIT = r" ?[a-z%]{0,12}?\d?"
_ALTERNATIVE = re.compile(rf"{_UNIT}(?:,? or |; ?)(?:about )?|{_UNIT}, (?=[\d.]+ ?\w{{0,3}}\W*(?:\Z|\d))")
_UP_TO = re.compile(rf"{_UNIT} ?(?:-|to) ?")
_NONE = re.compile(r"(?:there (?:is|are) )?(?:none|no (?!idea)\w+)\b")


class Quantity(NamedTuple):
    low: float
    # The same, unless it is a range.
    high: float
    measures: str = ""
    unit: float = 1
    # 1 for "less than", 2 for "more than" and 3 for "not".
    bound: int = 0


def quantity_in(reply: str) -> Quantity | None:
    """The first, unless others are offered in its place."""
    if not (found := find_number(text := normalised(final_answer(reply)).lower().replace("minus ", "-"))):
        return None
    low, start, end = found
    if _number_after(_ALTERNATIVE, text, end) is not None:
        return None
    high = _number_after(_UP_TO, text, end)
    bound = (bounded := _BOUND.search(text[:start])) and bounded.lastindex
    plain = Quantity(low, low if high is None else high, bound=bound or 0)
    for measures, units in _UNITS.items():
        for spelling, size in units.items():
            if re.match(rf"{_FURTHER_NUMBERS}(?:{spelling})s?(?![a-z0-9])", text[end : end + 60]):
                return plain._replace(measures=measures, unit=size)
    return plain


def _number_after(link: re.Pattern[str], text: str, end: int) -> float | None:
    found = (linked := link.match(text, end)) and find_number(text[linked.end() :][:40])
    return found[0] if found and found[1] == 0 else None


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
        given = quantity_in(answer.text) or (
            _NONE.match(final_answer(answer.text).lower()) and Quantity(0, 0)
        )
        return any(self._is_near(given, one) for one in wanted) if given else 0

    def _is_near(self, given: Quantity, wanted: Quantity) -> bool:
        """A number without a unit is taken to be in the other's. One number may lie within a wanted range."""
        has_units = given.measures and wanted.measures
        if given.bound != wanted.bound or (has_units and given.measures != wanted.measures):
            return False
        low, high = (value * (given.unit / wanted.unit if has_units else 1) for value in given[:2])
        if low == high and wanted.low < wanted.high:
            return wanted.low <= round(low, 9) <= wanted.high
        ends = (low, wanted.low), (high, wanted.high)
        return all(abs(ours - theirs) <= (self._tolerance + 1e-9) * abs(theirs) for ours, theirs in ends)
