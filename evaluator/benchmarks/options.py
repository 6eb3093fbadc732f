"""The options of a question, however a table holds them."""

import re
from string import ascii_uppercase
from typing import Any

from evaluator.literals import unpacked
from evaluator.tables.rows import Row

_COLUMN = re.compile(r"([a-j])|op([a-j])|(?:option|choice|opt)_?([a-z]|\d{1,2})")
_LABEL_KEYS, _TEXT_KEYS = ("letter", "label", "key", "id"), ("content", "text", "value", "option", "answer")


def options_of(row: Row) -> dict[str, str]:
    """From one column, from columns such as A or option_a, or from the end of the question."""
    given = unpacked(row.cells.get("options"))
    if given in (None, ""):
        given = _in_columns(row) or _spelt_out(row.text("question"))
    elif isinstance(given, str):
        given = _spelt_out(given) or re.split(r"[\n|]" if re.search(r"[\n|]", given) else ";", given)
        if len(given) < 2:
            raise row.error('the options must be a list such as ["cyst", "glioma"], or be in columns A, B, C')
    if isinstance(given, list):
        given = _lettered(row, given)
    if not isinstance(given, dict):
        raise row.error("the options must be a list")
    texts = {str(label).strip().upper(): row.as_text(text, "option") for label, text in given.items()}
    options = {label: texts[label] for label in sorted(texts) if texts[label]}
    bare = {label: _without(label, text) for label, text in options.items()}
    return bare if all(bare.values()) and len(bare) > 1 else options


def _in_columns(row: Row) -> dict[str, Any] | list[Any]:
    found = {
        match[match.lastindex or 0]: value
        for name, value in row.cells.items()
        if (match := _COLUMN.fullmatch(name))
    }
    return [found[n] for n in sorted(found, key=int)] if found and all(map(str.isdecimal, found)) else found


def _lettered(row: Row, given: list[Any]) -> dict[str, Any]:
    if len(given) > len(ascii_uppercase):
        raise row.error(f"it has {len(given)} options, and there are {len(ascii_uppercase)} letters")
    options = {}
    for letter, option in zip(ascii_uppercase, given, strict=False):
        if isinstance(option, dict):
            labels = (str(option[key]) for key in _LABEL_KEYS if key in option)
            letter = next((label for label in labels if len(label) == 1), letter)
            option = next((option[key] for key in _TEXT_KEYS if key in option), option)
        options[letter] = option
    return options


def _spelt_out(text: str) -> dict[str, str]:
    """As in `A. cyst B. glioma`. The letters must come in order and be marked alike."""
    for before, after in (("\\(", "\\)"), ("", ":"), ("", "\\)"), ("", "\\.(?=\\s)")):
        marks, at = [], 0
        for letter in ascii_uppercase:
            found = re.compile(rf"(?<![^\s,;|]){before}{letter}{after}").search(text, at)
            if not found:
                break
            marks.append(found)
            at = found.end()
        if len(marks) > 1:
            ends = [*(mark.start() for mark in marks[1:]), len(text)]
            parts = (
                text[mark.end() : end].strip(" \t\r\n,;|") for mark, end in zip(marks, ends, strict=True)
            )
            return dict(zip(ascii_uppercase, parts, strict=False))
    return {}


def _without(label: str, text: str) -> str:
    """Nothing, unless the text starts with its own label."""
    rest = text.removeprefix("(")
    return rest[2:].strip() if rest[:1].upper() == label and rest[1:2] in (".", ":", ")") else ""
