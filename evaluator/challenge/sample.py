"""A task's sample as a zip file, which unpacks to a challenge folder's data."""

import tempfile
import zipfile
from pathlib import Path

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.items import Split


def pack_sample(challenge: Challenge, task: Task, target: Path) -> None:
    """With its answers, but without the source's names and columns, which may tell of the hidden rows too."""
    allowed = task.shown_columns
    items = [
        item._replace(
            key=str(position),
            image_key="+".join(item.media),
            named_case="",
            inputs={name: item.inputs.get(name) for name in allowed},
        )
        for position, item in enumerate(challenge.items(task.number, Split.SAMPLE))
    ]
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        Challenge(Path(folder), challenge.config).write_split(task.number, Split.SAMPLE, items)
        files = {path.relative_to(folder).as_posix(): path for path in Path(folder).rglob("*.parquet")}
        files |= {f"data/media/{name}": challenge.media / name for item in items for name in item.media}
        with zipfile.ZipFile(partial := Path(folder, "partial"), "w", strict_timestamps=False) as archive:
            for name, path in files.items():
                archive.write(path, name)
        partial.replace(target)
