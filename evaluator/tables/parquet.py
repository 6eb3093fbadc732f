"""Parquet files."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evaluator.errors import InputError
from evaluator.tables.class_labels import class_names, with_names
from evaluator.tables.rows import MOST_ROWS, MOST_UNPACKED_BYTES, TOO_LONG, Columns, Row, from_records

_MOST_BATCH_BYTES = 1 << 27


def read_parquet(path: Path, columns: Columns) -> Iterator[Row]:
    return from_records(path.name, "row", enumerate(_records(path), start=1), columns)


def _records(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file:
            table, decoded = pq.ParquetFile(file), 0
            if table.metadata.num_rows > MOST_ROWS:
                raise InputError(f"{path.name} is too long: {TOO_LONG}.")
            described = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            names = class_names(described.get("info", {}).get("features", {}))
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            largest = max((group.total_byte_size for group in groups), default=0)
            # One stored value may be repeated in every row.
            for batch in table.iter_batches(batch_size=min(256, 1 + _MOST_BATCH_BYTES // (largest + 1))):
                decoded = decoded + batch.nbytes
                if decoded > max(MOST_UNPACKED_BYTES, 100 * path.stat().st_size):
                    raise InputError(f"{path.name} unpacks to more than 1 GB, and 100 times its size.")
                yield from (with_names(record, names) for record in batch.to_pylist())
    except (FileNotFoundError, PermissionError):
        raise
    except (
        pa.ArrowException,
        OSError,
        ValueError,
        OverflowError,
        LookupError,
        AttributeError,
        TypeError,
    ) as error:
        raise InputError(f"{path.name} is not a Parquet file: {error}") from None
