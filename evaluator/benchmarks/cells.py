"""Reading the cells of a question's row that are more than one text."""

import json
from dataclasses import replace
from typing import Any

from evaluator.literals import Number, unpacked
from evaluator.tables.headers import FRAME_INDEX
from evaluator.tables.rows import Row

_NOT_INPUTS = ("image", "answer", "key", "keywords", FRAME_INDEX)


def other_columns(row: Row) -> dict[str, Any]:
    cells = {name: value for name, value in row.cells.items() if name not in _NOT_INPUTS}
    if "question_type" in cells:
        cells[row.own_name("question_type")] = cells["question_type"]
    # Through JSON, so that what is stored equals what is read back.
    kept = {name: _as_meant(value) for name, value in cells.items()}
    inputs: dict[str, Any] = json.loads(
        json.dumps(kept, default=lambda value: None if isinstance(value, bytes) else str(value))
    )
    return inputs | ({"question": row.text("question")} if "question" in cells else {})


def _as_meant(value: Any) -> Any:
    """A script gets the numbers of a JSON source as numbers."""
    if isinstance(value, Number):
        return json.loads(value[:400])
    if isinstance(value, list):
        return [_as_meant(part) for part in value]
    if isinstance(value, dict):
        return {name: _as_meant(part) for name, part in value.items()}
    return value.strip() if isinstance(value, str) else value


def listed(row: Row, column: str) -> tuple[str, ...]:
    value = unpacked(row.cells.get(column))
    parts = value if isinstance(value, list) else row.text(column).split(";")
    return tuple(text for text in (row.as_text(part, column) for part in parts) if text)


def references_of(row: Row) -> tuple[tuple[str, ...], tuple[float, ...]]:
    """With their weights, if any has one."""
    value = row.cells.get("answer")
    if not isinstance(value, list):
        text = row.text("answer")
        if text and text[-1] not in "])}":
            return (text,), ()
        # Several numbers in brackets are one answer, such as a box.
        value = unpacked(text)
        if not isinstance(value, list) or (value[1:] and all(map(_is_number, value))):
            return (text,) if text else (), ()
    elif box := as_box(value):
        return (box,), ()
    parts = (replace(row, cells=part if isinstance(part, dict) else {"answer": part}) for part in value)
    given = [(text, part.decimal("weight")) for part in parts if (text := part.text("answer"))]
    weights = tuple(1 if weight is None else weight for _, weight in given)
    return tuple(text for text, _ in given), weights if set(weights) - {1} else ()


def as_box(value: Any) -> str:
    """Four numbers are one answer."""
    is_box = (
        isinstance(value, list)
        and len(value) == 4
        and all(isinstance(n, Number | int | float) for n in value)
    )
    return f"[{', '.join(map(str, value))}]" if is_box else ""


def whole(text: str) -> str:
    """A data frame writes whole numbers with a point."""
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def _is_number(value: Any) -> bool:
    return isinstance(value, Number | int | float) or (
        isinstance(value, list) and all(map(_is_number, value))
    )
