"""JSON and JSON Lines."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evaluator.errors import InputError
from evaluator.literals import DECODER
from evaluator.tables.rows import Columns, Row, from_records, open_text, plain_name

# Where a JSON object keeps its rows, if it has several lists.
_LIST_NAMES = ("predictions", "results", "annotations", "questions", "data")


def read_json(path: Path, columns: Columns) -> Iterator[Row]:
    with open_text(path) as file:
        # A file that is named .jsonl often holds one list.
        is_list = file.read(100).lstrip().startswith("[")
        file.seek(0)
        if path.suffix.lower() != ".json" and not is_list:
            lines = (
                (n, parse_json(path, line, line=n)) for n, line in enumerate(file, start=1) if line.strip()
            )
            yield from from_records(path.name, "line", lines, columns)
            return
        entries = parse_json(path, file.read())
    if isinstance(entries, dict):
        lists = {plain_name(name): value for name, value in entries.items() if isinstance(value, list)}
        names = [name for name in _LIST_NAMES if name in lists][:1] or list(lists)
        entries = lists[names[0]] if len(names) == 1 else None
    if not isinstance(entries, list):
        raise InputError(f"{path.name} must hold a list of rows, or an object with one such list.")
    # Taken off the end, so that each entry's memory is free once it has been used.
    entries.reverse()
    yield from from_records(
        path.name, "entry", ((n + 1, entries.pop()) for n in range(len(entries))), columns
    )


def parse_json(path: Path, text: str, *, line: int | None = None) -> Any:
    try:
        return DECODER.decode(text)
    except json.JSONDecodeError as error:
        is_misnamed = error.msg == "Extra data" and path.suffix.lower() == ".json"
        hint = " If it has one object a line, name it .jsonl." if is_misnamed else ""
        place = f"line {line or error.lineno}, column {error.colno}"
        raise InputError(f"{path.name}, {place}: not JSON ({error.msg}).{hint}") from None
    except RecursionError:
        raise InputError(f"{path.name} is nested too deeply.") from None
