"""A run's stored output, with the rows that it answers."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

from evaluator.challenge.inputs import asked_checksum
from evaluator.challenge.test_sets import Asked
from evaluator.scoring.outputs import Output, join_shards
from evaluator.scoring.process import Scorer
from portal.context import Portal
from portal.runs.steps import new_run
from portal.runs.summary import steps_of
from portal.store.files import asked_key, output_key, shard_output_key
from portal.store.tables import Purpose, Run, State, StepKind, Submission


@contextmanager
def stored_output(portal: Portal, run: Run) -> Iterator[Output]:
    asked = json.loads(portal.files.get(asked_key(str(run.inputs_checksum))))
    with portal.files.at_hand(output_key(run.id)) as path:
        yield Output(asked, path)


def join_outputs(portal: Portal, scorer: Scorer, run_id: int) -> None:
    """Makes one output of those of the run's shards, and then empties them. Safe to repeat."""
    files = portal.files
    with portal.database.reading() as session:
        run = session.get_one(Run, run_id)
        task, shards = run.submission.task, steps_of(run, StepKind.ANSWER)
    if len(shards) < 2:
        return
    keys = [shard_output_key(run_id, shard.shard) for shard in shards]
    with ExitStack() as stack:
        paths = [stack.enter_context(files.at_hand(key)) for key in keys]
        # A shard's output is emptied only once the joined one is stored.
        if all(path.stat().st_size for path in paths):
            rows = [len(json.loads(files.get(asked_key(str(shard.inputs_checksum))))) for shard in shards]
            joined = stack.enter_context(files.receiving())
            scorer.call(join_shards, task, list(zip(paths, rows, strict=True)), Path(joined.name))
            with files.staged(joined) as keep:
                keep(output_key(run_id))
    for key in keys:
        files.put(key, b"")


def store_asked(portal: Portal, asked: Asked) -> str:
    """Kept for good, since an output means nothing without it. Returns its checksum."""
    checksum = asked_checksum(asked)
    if not portal.files.has(asked_key(checksum)):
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

    def is_new_to(self, submission: Submission) -> bool:
        """The same ids and answers are another run once the rows have been replaced."""
        return all(
            run.state == State.FAILED or run.inputs_checksum != self.inputs_checksum
            for run in submission.runs
        )

    def run(self, now: datetime, **facts: object) -> Run:
        own = {"purpose": Purpose.BOTH, "inputs_checksum": self.inputs_checksum}
        return new_run(StepKind.SCORE, created_at=now, hidden_started_at=now, **own, **facts)

    def store(self, run: Run) -> None:
        self._portal.files.put(output_key(run.id), self._content)
