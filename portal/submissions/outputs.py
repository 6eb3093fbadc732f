"""A run's stored output, with the rows that it answers."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from evaluator.challenge.inputs import asked_checksum
from evaluator.challenge.test_sets import Asked
from evaluator.scoring.outputs import Output
from portal.context import Portal
from portal.store.files import asked_key, output_key
from portal.store.tables import Purpose, Run, State, Submission
from portal.submissions.states import Event, new_run


@contextmanager
def stored_output(portal: Portal, run: Run) -> Iterator[Output]:
    asked = json.loads(portal.files.get(asked_key(str(run.inputs_checksum))))
    with portal.files.at_hand(output_key(run.id)) as path:
        yield Output(asked, path)


def store_asked(portal: Portal, asked: Asked) -> str:
    """Kept for good, since an output means nothing without it. Returns its checksum."""
    if not portal.files.has(asked_key(checksum := asked_checksum(asked))):
        portal.files.put(asked_key(checksum), json.dumps(asked).encode())
    return checksum


class ReadyOutput:
    """Predictions that no script has to make."""

    def __init__(self, portal: Portal, output: Output) -> None:
        assert isinstance(output.content, bytes)
        self._portal, self._content = portal, output.content
        keys = json.dumps([key for key, _ in output.asked]).encode()
        self.checksum = hashlib.sha256(keys + output.content).hexdigest()[:40]
        self.inputs_checksum = store_asked(portal, output.asked)

    def is_new_to(self, entry: Submission) -> bool:
        """The same ids and answers are another run once the rows have been replaced."""
        return all(
            run.state == State.FAILED or run.inputs_checksum != self.inputs_checksum for run in entry.runs
        )

    def run(self, now: datetime, **facts: object) -> Run:
        own = {"purpose": Purpose.BOTH, "inputs_checksum": self.inputs_checksum}
        return new_run(Event.ACCEPT_OUTPUT, created_at=now, hidden_started_at=now, **own, **facts)

    def store(self, run: Run) -> None:
        self._portal.files.put(output_key(run.id), self._content)
