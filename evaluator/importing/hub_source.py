"""Rows of a data set on the Hub, or of a folder that `datasets` can load, streamed."""

from collections.abc import Iterator

from evaluator.errors import InputError
from evaluator.tables.class_labels import class_names, with_names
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
    names = class_names(rows.features.to_dict() if rows.features else {})
    records = (with_names(record, names) for record in (rows.decode(False) if rows.features else rows))
    return from_records(name, "row", enumerate(records, start=1), columns)
