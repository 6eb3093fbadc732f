"""Refuses a run file that is small but would take gigabytes or minutes to read."""

import zipfile
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evaluator.errors import InputError
from evaluator.kinds.base import most_values
from evaluator.limits import MB

_SEPARATORS = b"[{,;|\t\n\r"


def check_density(path: Path, rows: int) -> None:
    """A damaged file passes, and its reader says what is wrong."""
    values, unpacked, suffix = 0, 0, path.suffix.lower()
    with suppress(zipfile.BadZipFile, pa.ArrowException, OSError, ValueError, NotImplementedError):
        if suffix in (".xlsx", ".xlsm"):
            with zipfile.ZipFile(path) as archive:
                unpacked = sum(entry.file_size for entry in archive.infolist())
        elif suffix == ".parquet":
            layout = pq.read_metadata(path)
            groups = map(layout.row_group, range(layout.num_row_groups))
            chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
            values = sum(chunk.num_values for chunk in chunks)
            unpacked = sum(chunk.total_uncompressed_size for chunk in chunks)
        else:
            values = sum(map(path.read_bytes().count, _SEPARATORS))
    if values > most_values(rows):
        raise InputError(
            f"{path.name} has more than {most_values(rows):,} values and lines. Keep the ids and answers "
            "alone."
        )
    if unpacked > (most := 20 * MB + 2048 * rows):
        raise InputError(
            f"{path.name} unpacks to more than {most // MB:,} MB. Save the ids and answers as CSV."
        )
