"""Hidden rows as a zip file, for those who answer them in a run file. It holds no reference."""

import hashlib
import json
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.items import Item


def pack_questions(challenge: Challenge, task: Task, items: Sequence[Item], target: Path) -> None:
    """As a script would get them, with the `id` by which a run file answers each."""

    def place_in_shuffle(item: Item) -> list[bytes]:
        # The source's order may follow the answers, and the splits' order would tell which rows are private.
        seed = challenge.config.seed
        return [hashlib.sha256(f"{seed} {part}".encode()).digest() for part in (item.picture, item.key)]

    shuffled = sorted(items, key=place_in_shuffle)
    manifest = task.task_kind.manifest(list(map(task.given, shuffled)), task.extra_columns, task.limits)
    lines = [
        json.dumps(json.loads(line) | _ids(item, challenge.config.seed), ensure_ascii=False) + "\n"
        for item, line in zip(shuffled, manifest.metadata.splitlines(), strict=True)
    ]
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        partial = Path(folder, "partial")
        with zipfile.ZipFile(partial, "w") as archive:
            archive.writestr("metadata.jsonl", "".join(lines))
            for name, stored in manifest.files.items():
                # Without the file's own time, which would tell the order of the imports.
                archive.writestr(name, (challenge.media / stored).read_bytes())
        partial.replace(target)


def handed_id(item: Item, seed: int) -> str:
    """The source's own id could tell a row's answer, its split or its patient."""
    return "q" + hashlib.sha256(f"{seed} id {item.key}".encode()).hexdigest()[:16]


def _ids(item: Item, seed: int) -> dict[str, Any]:
    """An image that was not imported can be found only by its name in the source."""
    if item.has_image_name and not item.media:
        return {"id": handed_id(item, seed), "image": item.image_key}
    return {"id": handed_id(item, seed)}
