"""A challenge on disk: `challenge.toml`, one Parquet file for each split, and the media."""

import copy
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evaluator.challenge.config import FILE_NAME, Config, Task
from evaluator.errors import InputError, first_few
from evaluator.items import HIDDEN_SPLITS, Item, Split
from evaluator.kinds import KINDS
from evaluator.paths import write_whole

FORMAT_VERSION = 1
# These differ in shape from one benchmark to the next, so they are stored as JSON text.
_JSON_COLUMNS = ("inputs", "groups")
_COLUMNS = [name for name in Item._fields if name != "split"]
# By an item's key: the references that it was imported with, and those that it is to have.
Corrections = Mapping[str, Sequence[Sequence[str]]]


class Challenge:
    """A split is read once, so that an import cannot change a running portal's references under it."""

    def __init__(self, folder: Path, config: Config | None = None) -> None:
        self.folder = folder.resolve()
        self.config = config or Config.read(folder / FILE_NAME)
        self.media = self.folder / "data" / "media"
        self._items: dict[tuple[int, Split], tuple[Item, ...]] = {}
        self._checksums: dict[tuple[int, Split], str] = {}
        self._imported: dict[tuple[int, Split], tuple[Item, ...]] = {}
        self.corrections: dict[int, Corrections] = {}

    def imported(self, task: int, split: Split) -> tuple[Item, ...]:
        if (task, split) not in self._imported:
            self._imported[task, split] = self._read(self._path(task, split), split)
        return self._imported[task, split]

    def items(self, task: int, split: Split) -> tuple[Item, ...]:
        if (task, split) not in self._items:
            corrections = self.corrections.get(task, {}) if split in HIDDEN_SPLITS else {}
            self._items[task, split] = tuple(_corrected(i, corrections) for i in self.imported(task, split))
        return self._items[task, split]

    def corrected(self, task: int, corrections: Corrections) -> "Challenge":
        """A copy whose task has these corrections, and no others."""
        if corrections == self.corrections.get(task, {}):
            return self
        other = copy.copy(self)
        other.corrections = self.corrections | {task: corrections}
        other._items = {key: items for key, items in self._items.copy().items() if key[0] != task}
        other._checksums = {key: digest for key, digest in self._checksums.copy().items() if key[0] != task}
        return other

    def hidden_items(self, task: int) -> list[Item]:
        return [item for split in HIDDEN_SPLITS for item in self.items(task, split)]

    def checksum(self, task: int, split: Split) -> str:
        if (task, split) not in self._checksums:
            self._checksums[task, split] = checksum(self.items(task, split), self.config.task(task).encoder)
        return self._checksums[task, split]

    def require_splits(self, task: int) -> None:
        if problem := self.lacks(task):
            raise InputError(problem)

    def require_media(self, names: Iterable[str], *, otherwise: str = "") -> None:
        if lacking := sorted({name for name in names if not (self.media / name).exists()}):
            raise InputError(f"{self.media} lacks {first_few(lacking)}. Import the source again{otherwise}.")

    def require_a_ready_task(self) -> None:
        if not self.ready_tasks:
            self.require_splits(self.config.tasks[0].number)

    def lacks(self, task: int) -> str | None:
        """What must be imported before the task can take submissions."""
        chosen = self.config.task(task)
        runs_repos = "repo" in chosen.accepts
        for split in (Split.SAMPLE, Split.PUBLIC) if runs_repos else (Split.PUBLIC,):
            items = self.items(task, split)
            if not items or (runs_repos and KINDS[chosen.kind].shows_media and not items[0].media):
                return (
                    f"Task {task} has no {split} split{' with images' if items else ''}. Load one with: "
                    f"medvqa import {self.folder} --task {task} --split {split} --source FILE"
                )
        return None

    @property
    def ready_tasks(self) -> list[Task]:
        return [task for task in self.config.tasks if not self.lacks(task.number)]

    def write_split(self, task: int, split: Split, items: Sequence[Item]) -> None:
        rows = [{name: getattr(item, name) for name in _COLUMNS} for item in items]
        for row in rows:
            row.update({name: json.dumps(row[name]) for name in _JSON_COLUMNS})
        table = pa.Table.from_pylist(rows).replace_schema_metadata({"medvqa_format": str(FORMAT_VERSION)})
        buffer = pa.BufferOutputStream()
        pq.write_table(table, buffer)
        write_whole(self._path(task, split), buffer.getvalue().to_pybytes(), durable=True)
        for known in (self._imported, self._items, self._checksums):
            known.pop((task, split), None)

    def _path(self, task: int, split: Split) -> Path:
        return self.folder / "data" / f"task{task}" / f"{split}.parquet"

    @staticmethod
    def _read(path: Path, split: Split) -> tuple[Item, ...]:
        if not path.exists():
            return ()
        try:
            table = pq.ParquetFile(path).read()
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path} is damaged: {error}") from None
        if (table.schema.metadata or {}).get(b"medvqa_format") != str(FORMAT_VERSION).encode():
            raise InputError(f"{path} was not written by this version of medvqa, or an earlier one.")
        rows = table.to_pylist()
        for row in rows:
            row.update({name: json.loads(row[name]) for name in _JSON_COLUMNS})
            row.update({name: tuple(row[name]) for name in ("references", "keywords", "reference_media")})
        return tuple(Item(split=split, **row) for row in rows)


def _corrected(item: Item, corrections: Corrections) -> Item:
    """A later import that changes the item has the last word."""
    was, corrected = corrections.get(item.key, (None, ()))
    return item._replace(references=tuple(corrected)) if was and tuple(was) == item.references else item


def checksum(items: Sequence[Item], encoder: str = "") -> str:
    """Changes whenever a score on these items could, and not with their order."""
    digest = hashlib.sha256(encoder.encode())
    for item in sorted(items, key=lambda item: item.key):
        facts = [
            item.key,
            item.media,
            item.inputs,
            item.references,
            item.groups,
            item.keywords,
            item.reference_media,
        ]
        digest.update(json.dumps(facts, sort_keys=True).encode())
    return digest.hexdigest()
