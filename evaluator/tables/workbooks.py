"""Excel workbooks."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

from evaluator.errors import InputError
from evaluator.tables.headers import HEADER_WITHIN_LINES, find_header, under_header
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
    book = load_workbook(path, read_only=True, data_only=True)
    found, complaints = [], []
    for sheet in book.worksheets:
        sheet.reset_dimensions()
        start = list(sheet.iter_rows(max_row=HEADER_WITHIN_LINES, values_only=True))
        try:
            found.append((sheet, start, find_header(f"{path.name}, sheet {sheet.title!r},", start, columns)))
        except InputError as error:
            complaints.append(error)
    if len(found) > 1:
        titles = " and ".join(repr(sheet.title) for sheet, _, _ in found)
        raise InputError(f"{path.name} has the columns in the sheets {titles}. Keep one.")
    if not found:
        raise complaints[0]
    sheet, start, at = found[0]
    # A workbook leaves out the empty cells at the end of a row.
    rows = ((*cells, *[None] * len(start[at])) for cells in sheet.iter_rows(min_row=at + 2, values_only=True))
    yield from under_header(path.name, "row", start[at], enumerate(rows, start=at + 2), columns)
    book.close()
