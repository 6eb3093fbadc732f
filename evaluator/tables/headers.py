"""Lines of cells as rows: finding the header among the first lines, and naming the cells under it."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import median_low
from typing import Any

from evaluator.errors import InputError
from evaluator.tables.rows import MOST_ROWS, TOO_LONG, Columns, Row, plain_name

HEADER_WITHIN_LINES = 50
# pandas writes its index under an empty name, and reads that back as "Unnamed: 0".
FRAME_INDEX = "unnamed_0"


def find_header(source: str, start: Sequence[Sequence[object]], columns: Columns) -> int:
    if not any(map(any, start)):
        raise InputError(f"{source} is empty.")
    at = likeliest_header(start, columns)
    if columns.lacking(columns.rename(start[at])) and not columns.is_preview:
        raise columns.error(source, start[at])
    return at


def likeliest_header(start: Sequence[Sequence[object]], columns: Columns) -> int:
    """The line that lacks the fewest columns. Where names do not tell, a title is narrower than the table."""
    widths = [sum(map(bool, cells)) for cells in start]
    usual_width = median_low([width for width in widths if width] or [0])

    def unlikeliness(at: int) -> tuple[int, bool, bool]:
        lacking = len(columns.lacking(columns.rename(start[at])))
        return lacking, widths[at] < 2, lacking > 0 and widths[at] < usual_width

    return min(range(len(start)), key=unlikeliness)


def under_header(
    source: str,
    unit: str,
    header: Sequence[object],
    lines: Iterable[tuple[int, Sequence[Any]]],
    columns: Columns,
) -> Iterator[Row]:
    names, given = columns.rename(header), [plain_name(name) for name in header]
    own_names = dict(zip(given, names, strict=True))
    names[0] = names[0] or FRAME_INDEX
    if twice := [name for name in given if name and given.count(name) > 1]:
        raise InputError(f"{source} has two columns called {twice[0]!r}. Rename one.")
    width = max(position for position, name in enumerate(names, start=1) if name)
    for number, cells in lines:
        if number > MOST_ROWS:
            raise Row(source, unit, number, {}).error(TOO_LONG)
        filled = [position for position, cell in enumerate(cells) if cell is not None and str(cell).strip()]
        if not filled or tuple(cells) == tuple(header):
            continue
        named = {name: cell for name, cell in zip(names, cells, strict=False) if name}
        row = Row(source, unit, number, named, own_names)
        if filled[-1] >= width or len(cells) < width:
            raise row.error(
                f"it has {len(cells)} values under {width} column names. A value that holds the separator "
                "must be in double quotes"
            )
        yield row
