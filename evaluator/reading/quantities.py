"""The numbers in a text, with their units: counts, sizes, ranges and bounds."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from evaluator.reading.replies import normalised
from evaluator.reading.words import NUMBERS

# By what is measured: each unit's spellings, and its size. Longer spellings are tried first.
_UNITS: dict[str, dict[str, float]] = {
    "volume": {
        r"mm ?\^?3|cubic millimet\w+": 1e-3,
        r"cm ?\^?3|cc|ml|millilit\w+|cubic centimet\w+": 1,
        r"l|lit(?:er|re)s?": 1e3,
    },
    "area": {r"mm ?\^?2|square millimet\w+": 1, r"cm ?\^?2|square centimet\w+": 100},
    "length": {
        r"[uμ] ?m|micron\w*|micromet\w+": 1e-3,
        r"mms?|millimet\w+|毫米": 1,
        r"cms?|centimet\w+|厘米": 10,
        r"m|met(?:er|re)s?": 1e3,
        r"inch(?:es)?": 25.4,
    },
    "mass": {r"mg|milligram\w*": 1e-3, r"g|grams?": 1, r"kg|kilogram\w*": 1e3},
    "share": {r"%|per ?cent": 0.01},
    "attenuation": {r"hu|hounsfield units?": 1},
    "angle": {r"°|degrees?": 1},
}
_BOUNDS = {
    "below": r"<|≤|(?:less|smaller|fewer) than|under|below",
    "above": r">|≥|(?:more|greater|larger|bigger) than|over|above",
    "not": r"\bnot|n't",
}
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_WORD_VALUES = {word: int(digits) for word, digits in NUMBERS.items()}
_WORD_VALUES |= {word: 10 * tens for tens, word in enumerate(_TENS, start=2)}
_NUMBER_WORD = rf"(?:(?:{'|'.join(_TENS)})(?:[ -](?:{'|'.join(NUMBERS)}))?|{'|'.join(NUMBERS)})\b"
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5}
_IN_WORDS = re.compile(
    rf"\b(?P<number>{_NUMBER_WORD})(?:(?P<hundred> hundred)(?:(?: and)? (?P<rest>{_NUMBER_WORD}))?"
    rf"|(?P<half> and a half)|[ -](?P<part>{'|'.join(_PARTS)})s?\b)?"
)
_CHINESE_DIGITS = "零一二三四五六七八九十"
_IN_CHINESE = re.compile(rf"[{_CHINESE_DIGITS}两](?=[个处块]|厘米|毫米|\W*\Z)")
_GROUPED = r"[1-9]\d{0,2}(?:,\d{3})++(?!\d)(?:\.\d++)?"
_FRACTION = r"(?:\d++ (?=\d/\d))?\d++ ?/ ?[1-9]\d*+(?![.,]\d)"
_NUMBER = rf"{_FRACTION}|(?:{_GROUPED}|\d++(?:[.,]\d++)?|\.\d++)(?:e[-+]?\d\d?\b)?"
_UNIT = "|".join(spelling for units in _UNITS.values() for spelling in units)
_MEASURE = re.compile(rf"({_NUMBER})(?:[ -]?({_UNIT})(?![a-wyz0-9]|\.\d))?")
_QUANTITY = re.compile(
    # A digit after a letter belongs to a name, such as T2. So does that of 3D, 5th and 60-year-old.
    rf"(?:(?:{'|'.join(f'(?P<{name}>{words})' for name, words in _BOUNDS.items())})[= ]*+)?"
    r"(?<![a-z0-9^.])(?<![a-z]-)(?P<minus>-)?(?!\d++(?:-?d|st|nd|rd|th|t|[ -]years?[ -]old|-dimensional)\b)"
    rf"(?P<measures>{_MEASURE.pattern}(?: ?(?:x|\*|by|±|\+/-|-|~|to) ?-?{_MEASURE.pattern}){{0,3}})"
)
_ALTERNATIVE = re.compile(r"(?: [a-z]+)?(?:,? or |; ?)(?:about )?|, ")
_PLAIN = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")


class Quantity(NamedTuple):
    # The text that gives it.
    text: str
    start: int
    # One number, a range's two ends, or a size's dimensions. They are in `unit`.
    values: tuple[float, ...]
    shape: Literal["number", "range", "size"] = "number"
    measures: str = ""
    unit: float = 1
    bound: str = ""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def in_digits(text: str) -> str:
    """In lower case, and with its number words as digits."""
    text = " ".join(normalised(text).lower().replace("\u00d7", "x").replace("minus ", "-").split())
    text = re.sub(r"\b(?:a )?(?:single|solitary)\b", "1", text)
    text = re.sub(r"\bbetween (\S+(?: \w+)?) and\b", r"\1 to", _IN_WORDS.sub(_digits_of, text))
    return _IN_CHINESE.sub(lambda digit: str(_CHINESE_DIGITS.index(digit[0].replace("两", "二"))), text)


def quantities(text: str) -> list[Quantity]:
    """Of a text that is `in_digits`."""
    return [_quantity(found) for found in _QUANTITY.finditer(text)]


def is_plain_number(text: str) -> bool:
    return bool(_PLAIN.fullmatch(text))


@lru_cache(maxsize=8192)
def quantity_in(text: str) -> Quantity | None:
    """The first, unless another is offered in its place."""
    if is_plain_number(text):
        return Quantity(text, 0, (float(text),))
    text = in_digits(text)
    found = quantities(text)
    return None if not found or are_alternatives(text, found) else found[0]


def are_alternatives(text: str, found: list[Quantity]) -> bool:
    """As in "2 or 3" and "2, 3", but not in "2 mm, 3 cm from the hilum"."""
    if len(found) < 2 or not (link := _ALTERNATIVE.fullmatch(text, found[0].end, found[1].start)):
        return False
    return link[0] != ", " or not re.match(r" [a-z]", text[found[1].end :])


def _digits_of(words: re.Match[str]) -> str:
    def value(number: str | None) -> int:
        return sum(_WORD_VALUES[word] for word in re.findall(r"\w+", number or ""))

    number = value(words["number"])
    if words["part"]:
        return f"{number}/{_PARTS[words['part']]}"
    if words["hundred"]:
        return str(100 * number + value(words["rest"]))
    return f"{number}.5" if words["half"] else str(number)


def _quantity(found: re.Match[str]) -> Quantity:
    text = found["measures"]
    measures = list(_MEASURE.finditer(text))
    link = text[measures[0].end() : measures[1].start()].strip() if measures[1:] else ""
    # The unit of "12 x 8 mm" comes after the last number.
    last_unit = next((measure[2] for measure in reversed(measures) if measure[2]), "")
    measured, unit = _unit_of(last_unit)
    values = [_value(measure[1]) * _unit_of(measure[2] or last_unit)[1] / unit for measure in measures]
    if found["minus"]:
        values[0] = -values[0]
    if len(link) > 1 and link.endswith("-") and link != "+/-":
        values[1] = -values[1]
    shape: Literal["number", "range", "size"] = "number"
    if link in ("x", "*", "by"):
        shape = "size"
    elif link and link not in ("±", "+/-"):
        shape = "range"
    return Quantity(
        text=found[0],
        start=found.start(),
        values=tuple(values[: {"number": 1, "range": 2, "size": 4}[shape]]),
        shape=shape,
        measures=measured,
        unit=unit,
        bound=next((name for name in _BOUNDS if found[name]), ""),
    )


def _value(number: str) -> float:
    """`1,500.5` has a thousands separator, and `1,5` a decimal comma."""
    if "/" in number:
        *whole, above, below = map(float, re.findall(r"\d+", number))
        return sum(whole) + above / below
    return float(number.replace(",", "" if re.match(_GROUPED, number) else "."))


@lru_cache(maxsize=256)
def _unit_of(spelt: str) -> tuple[str, float]:
    for measured, units in _UNITS.items():
        for spelling, size in units.items():
            if re.fullmatch(spelling, spelt):
                return measured, size
    return "", 1
