"""A split as a Parquet file. The light install has no pyarrow, so that is imported where it is used."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError
from evaluator.items import Item, Split
from evaluator.messages import OnServer
from evaluator.paths import write_whole

FORMAT_VERSION = 2
LEDGER = "data/ledger.json"
APPLYING = "data/applying"
_WRITING = "data/writing"
# These differ in shape from one benchmark to the next, so they are stored as JSON text.
_JSON_COLUMNS = ("inputs", "groups")
_LIST_COLUMNS = ("references", "media", "keywords", "reference_media", "weights")
_COLUMNS = [name for name in Item._fields if name != "split"]


def split_path(folder: Path, split_id: SplitId) -> Path:
    # A phase's name may be anything, so it is kept inside the file.
    suffix = f"-{hashlib.sha256(split_id.phase.encode()).hexdigest()[:12]}" if split_id.phase else ""
    return folder / "data" / f"task{split_id.task}" / f"{split_id.split}{suffix}.parquet"


def find_splits(folder: Path, task: int) -> Iterator[SplitId]:
    for split in Split:
        shared = split_path(folder, SplitId(task, split))
        if shared.exists():
            yield SplitId(task, split)
        for path in sorted(shared.parent.glob(f"{split}-{'[0-9a-f]' * 12}.parquet")):
            with _damage(path):
                yield SplitId(task, split, _phase_of(path))


def _phase_of(path: Path) -> str:
    import pyarrow.parquet as pq

    return str(pq.read_schema(path).metadata[b"medvqa_phase"].decode())


def files_of_splits(folder: Path) -> list[Path]:
    """Those that change together: each split's, and the ledger."""
    return [*sorted(folder.glob("data/task*/*.parquet")), *folder.glob(LEDGER)]


def swap_in(folder: Path, splits: Mapping[SplitId, Sequence[Item]], ledger: bytes) -> None:
    """A crash or a full disk leaves all of these files new, or none. The caller holds the import's lock."""
    writing = folder / _WRITING
    shutil.rmtree(writing, ignore_errors=True)
    try:
        for split_id, items in splits.items():
            write_items(writing, split_id, items)
        write_whole(writing / LEDGER, ledger, durable=True)
        apply_folder(writing, folder)
    finally:
        shutil.rmtree(writing, ignore_errors=True)


def apply_folder(changes: Path, folder: Path) -> None:
    """The one renaming decides. Whoever opens the challenge next finishes what a crash has left."""
    changes.rename(folder / APPLYING)
    finish_applying(folder)


def finish_applying(folder: Path) -> None:
    applying = folder / APPLYING
    if applying.exists():
        for path in files_of_splits(applying):
            target = folder / path.relative_to(applying)
            target.parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):
                path.replace(target)
        shutil.rmtree(applying, ignore_errors=True)


def write_items(folder: Path, split_id: SplitId, items: Sequence[Item]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [{name: getattr(item, name) for name in _COLUMNS} for item in items]
    for row in rows:
        row.update({name: json.dumps(row[name]) for name in _JSON_COLUMNS})
    facts = {"medvqa_format": str(FORMAT_VERSION), "medvqa_phase": split_id.phase}
    buffer = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows).replace_schema_metadata(facts), buffer)
    write_whole(split_path(folder, split_id), buffer.getvalue().to_pybytes(), durable=True)


def read_items(folder: Path, split_id: SplitId) -> tuple[Item, ...]:
    import pyarrow.parquet as pq

    path = split_path(folder, split_id)
    with _damage(path):
        table = pq.ParquetFile(path).read()
    version = (table.schema.metadata or {}).get(b"medvqa_format")
    if version not in (b"1", b"2"):
        raise InputError(path, " was not written by this version of medvqa, or an earlier one.")
    rows = table.to_pylist()
    for row in rows:
        row.update({name: json.loads(row[name]) for name in _JSON_COLUMNS})
        if version == b"1":
            _from_format_1(row)
        row.update({name: tuple(row[name]) for name in _LIST_COLUMNS})
        row["groups"] = {dimension: tuple(groups) for dimension, groups in row["groups"].items()}
    return tuple(Item(split=split_id.split, **row) for row in rows)


def _from_format_1(row: dict[str, Any]) -> None:
    groups = {dimension: [group] for dimension, group in row["groups"].items()}
    row.update(media=filter(None, [row["media"]]), groups=groups, named_case=row.pop("cluster"), weights=())


@contextmanager
def _damage(path: Path) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(path, " is damaged: ", OnServer(str(error))) from None
