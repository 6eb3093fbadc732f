"""The one reader of tables: CSV, xlsx, JSON, JSON Lines and Parquet, as people really save them."""

import csv
import json
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from evaluator.errors import InputError

DELIMITERS = ",;\t|"
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", "")
_HEADER_WITHIN_LINES = 50
_MOST_UNPACKED_BYTES = 1 << 30
_MOST_BATCH_BYTES = 1 << 27
MOST_ROWS = 10_000_000
_TOO_LONG = f"a table may have {MOST_ROWS:,} rows"
_NO_NUMBER = ("", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "nan", "null", "none")
# Where a JSON object keeps its rows, if it has several lists.
_LIST_NAMES = ("predictions", "results", "annotations", "questions", "data")


class Number(str):
    """A JSON number as it was written, so that 2.50 is not scored as 2.5."""

    __slots__ = ()


class LacksColumns(InputError):
    first = ""


class Row(NamedTuple):
    # "run.csv, line" or "run.json, entry"
    origin: str
    number: int
    cells: dict[str, Any]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.origin} {self.number}: {problem}.")

    def text(self, column: str, *, required: bool = False) -> str:
        value = self.cells.get(column)
        # The usual case spares a call, of which a large table makes millions.
        text = value.strip() if type(value) is str else self.as_text(value, column)
        if required and not text:
            raise self.error(f"the {column} is missing")
        return text

    def decimal(self, column: str) -> float | None:
        """None where the table says that there is none. `54.5%` is 0.545."""
        text = self.text(column).replace("\N{MINUS SIGN}", "-")
        if text.lower() in _NO_NUMBER:
            return None
        if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
            raise self.error(
                f"the comma in the {column} {text!r} can be read two ways. Write a decimal point"
            )
        with suppress(ValueError):
            if math.isfinite(value := float(text.rstrip("%").replace(",", "."))):
                return value / 100 if text.endswith("%") else value
        raise self.error(f"the {column} {text[:40]!r} is not a number")

    def as_text(self, value: Any, column: str) -> str:
        if isinstance(value, str):
            return value.strip()
        if value is None or value != value:
            return ""
        if isinstance(value, int | float):
            return str(value).removesuffix(".0")
        hint = (
            ". A spreadsheet may have made a date of it; format it as text" if hasattr(value, "day") else ""
        )
        raise self.error(f"the {column} must be text, not {type(value).__name__} ({str(value)[:40]!r}){hint}")


@dataclass(frozen=True)
class Columns:
    """`usual` gives each column's other names, best first. `needed` may say `a|b` for either."""

    usual: Mapping[str, str]
    needed: Sequence[str]
    # The user's own names, from --column.
    chosen: Mapping[str, str] = field(default_factory=dict)

    def rename(self, header: Iterable[object]) -> list[str]:
        given = [plain_name(name) for name in header]
        names = list(given)
        chosen = {plain_name(column): plain_name(name) for column, name in self.chosen.items()}
        for column in {**chosen, **self.usual}:
            options = [chosen[column]] if column in chosen else self.usual[column].split()
            free = (name for name in options if column in chosen or name not in chosen.values())
            match = next((name for name in free if name in given), None)
            if match != column and column in given and names[given.index(column)] == column:
                names[given.index(column)] = f"other_{column}"
            if match:
                names[given.index(match)] = column
        return names

    def lacking(self, names: Sequence[str]) -> list[str]:
        needed = [*self.needed, *(plain_name(column) for column, name in self.chosen.items() if name)]
        return [either for either in needed if not set(either.split("|")).intersection(names)]

    def error(self, source: str, header: Sequence[object]) -> InputError:
        lacking = [either.split("|")[0] for either in self.lacking(self.rename(header))]
        wanted = [
            f"{name} ({self.chosen.get(name) or self.usual[name].replace(' ', ', ')})" for name in lacking
        ]
        found = ", ".join(repr(str(name)[:40]) for name in header[:20] if name not in (None, ""))
        error = LacksColumns(
            f"{source} has no column for {' or for '.join(wanted)}. Its columns: {found or 'none'}."
        )
        error.first = lacking[0]
        return error


def plain_name(name: object) -> str:
    return re.sub(r"[\W_]+", "_", "" if name is None else str(name).casefold()).strip("_")


def read_table(path: Path, columns: Columns) -> Iterator[Row]:
    suffix = path.suffix.lower()
    if suffix in TEXT_SUFFIXES:
        return _delimited(path, columns)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _json(path, columns)
    if suffix in (".xlsx", ".xlsm"):
        return _from_sound_workbook(path, columns)
    if suffix == ".parquet":
        return from_records(path.name, "row", enumerate(_parquet(path), start=1), columns)
    raise InputError(
        f"{path.name} is not a kind of table that is read. Save it as CSV, xlsx, JSONL or Parquet."
    )


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from None


def from_records(
    source: str, unit: str, records: Iterable[tuple[int, Any]], columns: Columns
) -> Iterator[Row]:
    origin = f"{source}, {unit}"
    layouts: dict[tuple[str, ...], list[str]] = {}
    for number, record in records:
        if number > MOST_ROWS:
            raise Row(origin, number, {}).error(_TOO_LONG)
        if not isinstance(record, dict):
            raise Row(origin, number, {}).error("a row must be an object with named values")
        if not (names := layouts.get(header := tuple(record))):
            names = layouts[header] = columns.rename(header)
            if columns.lacking(names):
                raise columns.error(f"{origin} {number}", header)
        yield Row(origin, number, dict(zip(names, record.values())))  # noqa: B905


def _delimited(path: Path, columns: Columns) -> Iterator[Row]:
    with open_text(path) as file:
        start = list(islice(file, _HEADER_WITHIN_LINES))
        # Sniffed from each line alone: a title, or answers such as "pink; red", mislead a sniff of the whole.
        delimiters = [_sniff(line) for line in start]
        headers = [
            next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            for line, delimiter in zip(start, delimiters, strict=True)
        ]
        at = _find_header(path.name, headers, columns)
        lines = split_lines(path, chain(start[at + 1 :], file), delimiters[at], skipped=at + 1)
        yield from _under_header(f"{path.name}, line", headers[at], lines, columns)


def _sniff(line: str) -> str:
    with suppress(csv.Error):
        return csv.Sniffer().sniff(line[:2000].replace('"', "").replace("'", ""), DELIMITERS).delimiter
    return ","


def split_lines(
    path: Path, lines: Iterable[str], delimiter: str, *, skipped: int = 0
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = skipped + 1
    try:
        for cells in reader:
            yield number, cells
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            raise InputError(
                f"{path.name}, line {number}: a value has more than {csv.field_size_limit():,} characters, "
                "or its quote is not closed."
            ) from None
        raise InputError(
            f"{path.name}, line {number}: a quoted value is not closed properly ({error})."
        ) from None


def _find_header(source: str, start: Sequence[Sequence[object]], columns: Columns) -> int:
    if not any(map(any, start)):
        raise InputError(f"{source} is empty.")
    # The row that lacks least is the header, or the best to show in a complaint.
    at = min(
        range(len(start)),
        key=lambda n: (len(columns.lacking(columns.rename(start[n]))), sum(map(bool, start[n])) < 2),
    )
    if columns.lacking(columns.rename(start[at])):
        raise columns.error(source, start[at])
    return at


def _under_header(
    origin: str, header: Sequence[object], lines: Iterable[tuple[int, Sequence[Any]]], columns: Columns
) -> Iterator[Row]:
    names, given = columns.rename(header), [plain_name(name) for name in header]
    if twice := [name for name in given if name and given.count(name) > 1]:
        raise InputError(f"{origin.rpartition(',')[0]} has two columns called {twice[0]!r}. Rename one.")
    width = max(position for position, name in enumerate(names, start=1) if name)
    for number, cells in lines:
        if number > MOST_ROWS:
            raise Row(origin, number, {}).error(_TOO_LONG)
        filled = [position for position, cell in enumerate(cells) if cell is not None and str(cell).strip()]
        if not filled or tuple(cells) == tuple(header):
            continue
        row = Row(origin, number, {name: cell for name, cell in zip(names, cells, strict=False) if name})
        if filled[-1] >= width or len(cells) < width:
            raise row.error(
                f"it has {len(cells)} values under {width} column names. A value that holds the separator "
                "must be in double quotes"
            )
        yield row


def _from_sound_workbook(path: Path, columns: Columns) -> Iterator[Row]:
    try:
        yield from _workbook(path, columns)
    except (InputError, FileNotFoundError, PermissionError):
        raise
    # Damage can show in any row, and openpyxl has no error of its own for it.
    except Exception as error:
        raise InputError(f"{path.name} is not an xlsx workbook, or is damaged: {error}.") from None


def _workbook(path: Path, columns: Columns) -> Iterator[Row]:
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > _MOST_UNPACKED_BYTES:
            raise InputError(f"{path.name} unpacks to more than 1 GB. Save it as CSV.")
    book = load_workbook(path, read_only=True, data_only=True)
    found, complaints = [], []
    for sheet in book.worksheets:
        sheet.reset_dimensions()
        start = list(sheet.iter_rows(max_row=_HEADER_WITHIN_LINES, values_only=True))
        try:
            found.append((sheet, start, _find_header(f"{path.name}, sheet {sheet.title!r},", start, columns)))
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
    yield from _under_header(f"{path.name}, row", start[at], enumerate(rows, start=at + 2), columns)
    book.close()


def _parquet(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file:
            table, decoded = pq.ParquetFile(file), 0
            if table.metadata.num_rows > MOST_ROWS:
                raise InputError(f"{path.name} is too long: {_TOO_LONG}.")
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            largest = max((group.total_byte_size for group in groups), default=0)
            # One stored value may be repeated in every row.
            for batch in table.iter_batches(batch_size=min(256, 1 + _MOST_BATCH_BYTES // (largest + 1))):
                if (decoded := decoded + batch.nbytes) > max(_MOST_UNPACKED_BYTES, 100 * path.stat().st_size):
                    raise InputError(f"{path.name} unpacks to more than 1 GB, and 100 times its size.")
                yield from batch.to_pylist()
    except (FileNotFoundError, PermissionError):
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path.name} is not a Parquet file: {error}") from None


def _json(path: Path, columns: Columns) -> Iterator[Row]:
    with open_text(path) as file:
        if path.suffix.lower() != ".json":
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


_DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None)


def parse_json(path: Path, text: str, *, line: int | None = None) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        hint = (
            " If it has one object a line, name it .jsonl." if error.msg == "Extra data" and not line else ""
        )
        place = f"line {line or error.lineno}, column {error.colno}"
        raise InputError(f"{path.name}, {place}: not JSON ({error.msg}).{hint}") from None
    except RecursionError:
        raise InputError(f"{path.name} is nested too deeply.") from None
