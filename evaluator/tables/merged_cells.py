"""Merged cells. A spreadsheet shows their value beside every row, but stores it only in the first."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from xml.parsers import expat


class Merged(NamedTuple):
    """All count from 1."""

    first_column: int
    first_row: int
    last_column: int
    last_row: int


def merged_ranges(sheet: Any) -> list[Merged]:
    """openpyxl lists them only for a sheet that it holds whole in memory, which a large one does not fit."""
    from openpyxl.utils import range_boundaries

    ranges = []

    def see(tag: str, attributes: dict[str, str]) -> None:
        if tag.endswith("mergeCell"):
            ranges.append(Merged(*range_boundaries(attributes["ref"])))

    parser = expat.ParserCreate()
    parser.StartElementHandler = see
    with sheet._get_source() as source:
        parser.ParseFile(source)
    return ranges


def unmerged(
    rows: Iterable[tuple[int, list[Any]]], ranges: Sequence[Merged], *, header: Sequence[object]
) -> Iterator[tuple[int, list[Any]]]:
    """Each row gets the values that are merged into it. Headings across the whole table are left out."""
    named = [column for column, name in enumerate(header, start=1) if name is not None]
    by_first_row: dict[int, list[Merged]] = {}
    for merged in ranges:
        if merged.first_column <= len(header):
            by_first_row.setdefault(merged.first_row, []).append(merged)
    # By the cell's position: its value, and the last row that shows it.
    carried: dict[int, tuple[Any, int]] = {}
    for number, cells in rows:
        starting = by_first_row.get(number, ())
        if any(merged.first_column <= named[0] < named[-1] <= merged.last_column for merged in starting):
            continue
        for merged in starting:
            for position in range(merged.first_column - 1, min(merged.last_column, len(header))):
                carried[position] = cells[merged.first_column - 1], merged.last_row
        # A row that holds nothing of its own stays empty.
        if carried and any(cell is not None for cell in cells):
            for position, (value, last_row) in carried.items():
                if number <= last_row:
                    cells[position] = value
        yield number, cells
