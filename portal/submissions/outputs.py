"""A run's stored output, with the keys of the rows that it answers."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from evaluator.running.job import Stage
from portal.context import Portal
from portal.store.files import index_key, output_key
from portal.store.tables import Run, State


@dataclass(frozen=True)
class StoredOutput:
    run: int
    task: int
    keys: list[str]
    path: Path


def stored_output(portal: Portal, run: Run) -> StoredOutput:
    keys = json.loads(portal.files.get(index_key(str(run.inputs_checksum))))
    return StoredOutput(run.id, run.submission.task, keys, portal.files.path(output_key(run.id)))


class ReadyOutput:
    """Predictions that no script has to make."""

    def __init__(self, keys: list[str], output: bytes) -> None:
        self._index, self._output = json.dumps(keys).encode(), output
        self.checksum = hashlib.sha256(self._index + output).hexdigest()[:40]

    def run(self, now: datetime, **facts: object) -> Run:
        return Run(
            created_at=now,
            hidden_started_at=now,
            state=State.SCORING,
            stage=Stage.SCORE,
            inputs_checksum=hashlib.sha256(self._index).hexdigest()[:40],
            **facts,
        )

    def store(self, portal: Portal, run: Run) -> None:
        portal.files.put(index_key(str(run.inputs_checksum)), self._index)
        portal.files.put(output_key(run.id), self._output)
