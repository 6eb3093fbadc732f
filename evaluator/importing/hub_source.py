"""Rows of a data set on the Hub, or of a folder that `datasets` can load, streamed."""

from collections.abc import Iterator
from typing import Any

from evaluator.errors import InputError
from evaluator.tables.rows import Columns, Row, from_records


def dataset_rows(source: str, split: str | None, config: str | None, columns: Columns) -> Iterator[Row]:
    import datasets

    name = source.removeprefix("https://huggingface.co/datasets/").removeprefix("hf://datasets/")
    try:
        splits = datasets.load_dataset(name, config, streaming=True)
    except (OSError, ValueError, datasets.exceptions.DatasetsError) as error:
        raise InputError(f"{source} is neither a file nor a data set that can be read: {error}") from None
    if split not in splits and (split or len(splits) > 1):
        raise InputError(f"{source} has the splits {', '.join(splits)}. Name one with --source_split.")
    # Images stay as their bytes, so that each is decoded once however many questions it has.
    rows = splits[split or next(iter(splits))]
    features = rows.features or {}
    labels = {name: kind for name, kind in features.items() if isinstance(kind, datasets.ClassLabel)}

    def records() -> Iterator[tuple[int, Any]]:
        for number, record in enumerate(rows.decode(False) if features else rows, start=1):
            yield (
                number,
                record
                | {name: kind.int2str(record[name]) for name, kind in labels.items() if record[name] >= 0},
            )

    return from_records(name, "row", records(), columns)
