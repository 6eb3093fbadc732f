"""The one reader of tables: CSV, xlsx, JSON, JSON Lines and Parquet, as people really save them."""

from collections.abc import Iterator
from pathlib import Path

from evaluator.errors import InputError
from evaluator.tables.delimited import TEXT_SUFFIXES, read_delimited
from evaluator.tables.json_files import read_json
from evaluator.tables.parquet import read_parquet
from evaluator.tables.rows import Columns, Row
from evaluator.tables.workbooks import read_workbook

READERS = {
    **dict.fromkeys(TEXT_SUFFIXES, read_delimited),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json),
    **dict.fromkeys((".xlsx", ".xlsm"), read_workbook),
    ".parquet": read_parquet,
}


def read_table(path: Path, columns: Columns) -> Iterator[Row]:
    read = READERS.get(path.suffix.lower())
    if not read:
        raise InputError(
            f"{path.name} is not a kind of table that is read. Save it as CSV, xlsx, JSONL or Parquet."
        )
    return read(path, columns)
