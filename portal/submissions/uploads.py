"""Accepting a run file."""

import hashlib
import json
import re
import tempfile
from pathlib import Path

from sqlalchemy import select

from evaluator.errors import InputError
from evaluator.limits import MB
from evaluator.running.job import Stage
from evaluator.scoring.outputs import read_upload
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.store.files import index_key, output_key, upload_key
from portal.store.tables import Run, Source, State, Submission
from portal.submissions.intake import MAIN_PHASE, Receipt


def check_upload(portal: Portal, actor: Actor, *, task: int, size: int) -> None:
    """What can be refused before the file has been received."""
    actor.require_user()
    if size > (most := portal.task(task, accepting="file").limits.output_mb) * MB:
        raise InputError(f"The file has {size / MB:,.1f} MB, and the limit is {most} MB.")


def submit_file(portal: Portal, actor: Actor, *, task: int, name: str, content: bytes) -> Receipt:
    """A file that cannot be read is refused with its line, and nothing is stored."""
    check_upload(portal, actor, task=task, size=len(content))
    arrived = portal.now()
    name = re.sub(r"[^\w .()-]", "_", name).lstrip(".")[-60:] or "run"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(content)
        keys, output, warnings = portal.scorer.call(read_upload, task, Path(folder, name))
    index = json.dumps(keys).encode()
    index_checksum, checksum = (hashlib.sha256(data).hexdigest()[:40] for data in (index, index + output))
    identity = {"team_id": actor.team_id, "task": task, "phase": MAIN_PHASE, "commit": checksum}
    with portal.database.transaction() as session:
        entry = session.scalar(select(Submission).filter_by(**identity))
        if entry and any(run.state != State.FAILED for run in entry.runs):
            return Receipt(entry.id, name, checksum, is_new_run=False)
        entry = entry or Submission(
            **identity, user_id=actor.user_id, accepted_at=arrived, source=Source.FILE, file_name=name
        )
        run = Run(
            created_at=arrived,
            hidden_started_at=arrived,
            state=State.SCORING,
            stage=Stage.SCORE,
            inputs_checksum=index_checksum,
            warnings=warnings,
        )
        entry.runs.append(run)
        session.add(entry)
        session.flush()
        portal.files.put(index_key(index_checksum), index)
        portal.files.put(upload_key(run.id), content)
        portal.files.put(output_key(run.id), output)
    portal.output_stored.send()
    return Receipt(entry.id, name, checksum, is_new_run=True)
