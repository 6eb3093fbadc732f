"""A task's published splits as zip files."""

import io
import json
import tempfile
import zipfile
from pathlib import Path

from pydantic import TypeAdapter

from evaluator.challenge.config import Config, Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import SplitId
from evaluator.items import Item, Split

_ROWS = "sample.json"


def pack_sample(challenge: Challenge, task: Task, target: Path) -> None:
    """With its answers, but without the source's names and columns, which may tell of the hidden rows too.

    It unpacks to a challenge folder's data. The rows are there as JSON too, which needs no pyarrow.
    """
    allowed = task.shown_columns
    items = [
        item._replace(
            key=str(position),
            image_key="+".join(item.media) or f"case {position}",
            named_case="",
            inputs={name: item.inputs.get(name) for name in allowed},
        )
        for position, item in enumerate(map(task.given, challenge.items(task.number, Split.SAMPLE)))
    ]
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        Challenge(Path(folder), challenge.config).write_split(task.number, Split.SAMPLE, items)
        files = {path.relative_to(folder).as_posix(): path for path in Path(folder).rglob("*.parquet")}
        files |= {f"data/media/{name}": challenge.media / name for item in items for name in item.media}
        partial = Path(folder, "partial")
        with zipfile.ZipFile(partial, "w", strict_timestamps=False) as archive:
            archive.writestr(_ROWS, json.dumps([item._asdict() for item in items]))
            for name, path in files.items():
                archive.write(path, name)
        partial.replace(target)


def unpack_sample(packed: bytes, config: Config, task: int, folder: Path) -> Challenge:
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        items = TypeAdapter(list[Item]).validate_python(json.loads(archive.read(_ROWS)))
        archive.extractall(folder)
    return Challenge(folder, config).with_split(SplitId(task, Split.SAMPLE), items)


def pack_published(challenge: Challenge, task: Task, split: Split, target: Path) -> None:
    """As a script would get it, with each row's `answer` and all its `references`."""
    items = list(map(task.given, challenge.items(task.number, split)))
    challenge.require_media(name for item in items for name in item.files)
    has_inputs = task.task_kind.can_lay_out(items)
    manifest = task.task_kind.manifest(items, task.extra_columns, task.limits) if has_inputs else None
    seen = (
        map(json.loads, manifest.metadata.splitlines())
        if manifest
        else (task.task_kind.visible(item, task.extra_columns, task.limits) for item in items)
    )
    files, lines = dict(manifest.files) if manifest else {}, []
    for item, row in zip(items, seen, strict=True):
        real = {f"real/{name}": name for name in item.reference_media}
        files |= real
        references = list(real or item.references)
        lines.append(
            json.dumps(row | {"answer": references[0], "references": references}, ensure_ascii=False) + "\n"
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        partial = Path(folder, "partial")
        with zipfile.ZipFile(partial, "w", strict_timestamps=False) as archive:
            archive.writestr("metadata.jsonl", "".join(lines))
            for name, stored in files.items():
                archive.write(challenge.media / stored, name)
        partial.replace(target)
