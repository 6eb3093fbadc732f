"""Writing CSV files that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence


def as_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_inert, row) for row in (header, *rows))
    # Without the mark, Excel reads the file in the system's code page.
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _inert(cell: object) -> object:
    """A spreadsheet runs a text that starts like a formula, unless an apostrophe is in front."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
