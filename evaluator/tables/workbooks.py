"""Excel workbooks."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from evaluator.errors import InputError
from evaluator.tables.headers import HEADER_WITHIN_LINES, find_header, likeliest_header, under_header
from evaluator.tables.merged_cells import merged_ranges, unmerged
from evaluator.tables.rows import MOST_UNPACKED_BYTES, Columns, Row


def read_workbook(path: Path, columns: Columns) -> Iterator[Row]:
    try:
        yield from _rows(path, columns)
    except (InputError, FileNotFoundError, PermissionError):
        raise
    # Damage can show in any row, and openpyxl has no error of its own for it.
    except Exception as error:
        raise InputError(f"{path.name} is not an xlsx workbook, or is damaged: {error}.") from None


def _rows(path: Path, columns: Columns) -> Iterator[Row]:
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise InputError(f"{path.name} unpacks to more than 1 GB. Save it as CSV.")
    with closing(load_workbook(path, read_only=True, data_only=True)) as book:
        table = _sheet_with_table(path, book.worksheets, columns)
        sheet, start = table.sheet, table.start
        at = find_header(f"{path.name}, sheet {sheet.title!r},", start, columns)
        # A workbook leaves out the empty cells at the end of a row.
        padding = [None] * len(start[at])
        rows = ([*cells, *padding] for cells in sheet.iter_rows(min_row=at + 2, values_only=True))
        lines = unmerged(enumerate(rows, start=at + 2), merged_ranges(sheet), header=start[at])
        yield from under_header(path.name, "row", start[at], lines, columns)


class _Candidate(NamedTuple):
    sheet: Any
    start: list[tuple[Any, ...]]
    names: set[str]
    # How many of the needed columns its likeliest header lacks, and how many known ones it has.
    lacking: int
    known: int


def _sheet_with_table(path: Path, sheets: Sequence[Any], columns: Columns) -> _Candidate:
    """The others hold notes. If none has the columns, it is the best to show."""
    candidates = []
    for sheet in sheets:
        sheet.reset_dimensions()
        start = list(sheet.iter_rows(max_row=HEADER_WITHIN_LINES, values_only=True))
        if any(map(any, start)):
            names = columns.rename(start[likeliest_header(start, columns)])
            known = len(columns.usual.keys() & set(names))
            candidates.append(_Candidate(sheet, start, set(names) - {""}, len(columns.lacking(names)), known))
    if not candidates:
        raise InputError(f"{path.name} is empty.")
    complete = [candidate for candidate in candidates if not candidate.lacking]
    # Notes that explain the columns name one in each line.
    tables = [candidate for candidate in complete if candidate.known > 1] or complete
    if len(tables) == 1:
        # A sheet that has renamed or lost a column still holds rows, which must not be left out unseen.
        own = tables[0].names
        tables += [
            other
            for other in candidates
            if other is not tables[0] and len(other.names & own) > max(1, len(own) / 2)
        ]
    if len(tables) > 1:
        titles = " and ".join(repr(table.sheet.title) for table in tables)
        raise InputError(f"{path.name} has rows in the sheets {titles}. Keep one, with all the rows.")
    return tables[0] if tables else max(candidates, key=_likeness_to_table)


def _likeness_to_table(candidate: _Candidate) -> tuple[int, int]:
    filled = sum(cell is not None for cells in candidate.start for cell in cells)
    return candidate.known if candidate.known > 1 else 0, filled
