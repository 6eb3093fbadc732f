"""A run's stored output, with the keys of the rows that it answers."""

import json
from dataclasses import dataclass
from pathlib import Path

from portal.context import Portal
from portal.store.files import index_key, output_key
from portal.store.tables import Run


@dataclass(frozen=True)
class StoredOutput:
    run: int
    task: int
    keys: list[str]
    path: Path


def stored_output(portal: Portal, run: Run) -> StoredOutput:
    keys = json.loads(portal.files.get(index_key(str(run.inputs_checksum))))
    return StoredOutput(run.id, run.submission.task, keys, portal.files.path(output_key(run.id)))
