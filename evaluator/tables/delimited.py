"""CSV and its relatives, with any of the usual separators."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from evaluator.errors import InputError
from evaluator.tables.headers import HEADER_WITHIN_LINES, find_header, under_header
from evaluator.tables.rows import Columns, Row, open_text

DELIMITERS = ",;\t|"
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", "")
# A cell may hold an image in base64.
csv.field_size_limit(1 << 24)


def read_delimited(path: Path, columns: Columns) -> Iterator[Row]:
    with open_text(path) as file:
        start = list(islice(file, HEADER_WITHIN_LINES))
        # Sniffed from each line alone: a title, or answers such as "pink; red", mislead a sniff of the whole.
        delimiters = [_sniff(line) for line in start]
        headers = [
            next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            for line, delimiter in zip(start, delimiters, strict=True)
        ]
        at = find_header(path.name, headers, columns)
        lines = split_lines(path, chain(start[at + 1 :], file), delimiters[at], skipped=at + 1)
        yield from under_header(path.name, "line", headers[at], lines, columns)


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
