"""Reading the cells of a question's row that are more than one text."""

import json
import re
from typing import Any

from evaluator.tables.json_files import Number
from evaluator.tables.rows import Row

_OPTION_COLUMN = re.compile(r"((option|choice)_)?[a-j]")


def image_name(row: Row) -> str:
    if name := row.text("image_id"):
        return name
    image = row.cells.get("image")
    return str(image.get("path") or "") if isinstance(image, dict) else row.text("image")


def other_columns(row: Row) -> dict[str, Any]:
    cells = {
        name: value for name, value in row.cells.items() if name not in ("image", "answer", "key", "keywords")
    }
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
    return value.strip() if isinstance(value, str) else value


def listed(row: Row, column: str) -> tuple[str, ...]:
    value = row.cells[column]
    parts = value if isinstance(value, list) else row.text(column).split(";")
    return tuple(text for text in (row.as_text(part, column) for part in parts) if text)


def options_of(row: Row) -> dict[str, str]:
    """From one column that holds a list or a JSON object, or from columns such as A or option_a."""
    given = row.cells.get("options")
    if isinstance(given, str):
        try:
            given = json.loads(given)
        except (ValueError, RecursionError):
            raise row.error(
                'the options must be JSON such as {"A": "glioma"}, or be in columns A, B, C'
            ) from None
    if isinstance(given, list):
        given = dict(zip("ABCDEFGHIJ", given, strict=False))
    if not isinstance(given, dict):
        given = {name[-1]: value for name, value in row.cells.items() if _OPTION_COLUMN.fullmatch(name)}
    options = {letter.strip().upper(): row.as_text(text, "option") for letter, text in given.items()}
    return {letter: options[letter] for letter in sorted(options) if options[letter]}
