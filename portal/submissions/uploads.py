"""Accepting a run file."""

import re
import tempfile
from pathlib import Path

from evaluator.errors import Failure, InputError, Reason
from evaluator.kinds.explained import is_repo_file
from evaluator.limits import MB
from evaluator.running.job import Stage
from evaluator.scoring.bounds import Bounds
from evaluator.scoring.uploads import read_repo_file, read_upload
from portal.accounts.actors import Actor
from portal.api_types import Receipt
from portal.context import Portal
from portal.entrants.ready import RunFile
from portal.runs.outputs import ReadyOutput
from portal.runs.steps import fail
from portal.runs.summary import current_step
from portal.store.files import output_key, upload_key
from portal.store.tables import Purpose, Run, State
from portal.submissions.admission import Admission
from portal.submissions.intake import how_to_restore, same_commit


def check_upload(portal: Portal, actor: Actor, *, task: int, size: int, baseline: str = "") -> Admission:
    """What can be refused before the file has been received."""
    admission = Admission(portal, actor, task, portal.now(), baseline)
    admission.check()
    most = portal.task(task, accepting=None if baseline else "file").limits.output_mb
    if size > most * MB:
        raise InputError(f"The file has {size / MB:,.1f} MB, and the limit is {most} MB.")
    portal.task(task).task_kind.require_replies(
        task, "its answers cannot be uploaded. Add the baseline's repo"
    )
    return admission


def submit_file(
    portal: Portal, actor: Actor, *, task: int, name: str, content: bytes, baseline: str = ""
) -> Receipt:
    """A file that cannot be read is refused with its line, and nothing is stored."""
    admission = check_upload(portal, actor, task=task, size=len(content), baseline=baseline)
    name = safe_name(name)
    # A file that is refused costs no run, but it takes time to read.
    portal.rates.count("100/hour", "attempts to submit", actor.user_id)
    with portal.database.reading() as session:
        phase = admission.phase(session)
    bounds = _bounds(portal, task, name, content)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(content)
        read, warnings = portal.scorer.call_within(bounds, read_upload, task, phase, Path(folder, name))
    output = ReadyOutput(portal, read)
    with portal.database.transaction() as session:
        submission = admission.submission(
            session, source=RunFile.source, file_name=name, commit=output.checksum
        )
        submission = same_commit(session, submission, output.checksum) or submission
        if not output.is_new_to(submission):
            if submission.is_withdrawn:
                raise InputError(how_to_restore(submission))
            return Receipt(submission.id, name, output.checksum, is_new_run=False)
        run = output.run(admission.at, warnings=warnings)
        admission.add_run(session, submission, run)
        portal.files.put(upload_key(run.id), content)
        output.store(run)
    portal.signals.output_stored.send()
    return Receipt(submission.id, name, output.checksum, is_new_run=True)


def take_repo_file(portal: Portal, run_id: int) -> bool:
    """Turns a file of answers that came in a repo into a run file. False if it has been refused."""
    with portal.database.reading() as session:
        submission = session.get_one(Run, run_id).submission
        task, phase = portal.challenge.config.task(submission.task), submission.phase
    if not task.answers_file or not is_repo_file(content := portal.files.get(output_key(run_id))):
        return True
    bounds = _bounds(portal, task.number, task.answers_file, content)
    try:
        read = portal.scorer.call_within(bounds, read_repo_file, task.number, phase, content)
        output = ReadyOutput(portal, read)
    except InputError as error:
        with portal.database.transaction() as session:
            run = session.get_one(Run, run_id)
            if run.state == State.SCORING:
                # No code has met a hidden row, so the team may read why.
                current_step(run).stage = Stage.FETCH
                fail(portal, run, Failure(reason=Reason.OUTPUT_INVALID, detail=str(error)))
        return False
    with portal.database.transaction() as session:
        run = session.get_one(Run, run_id)
        run.purpose, run.inputs_checksum, run.hidden_started_at = (
            Purpose.BOTH,
            output.inputs_checksum,
            portal.now(),
        )
        run.submission.source, run.submission.file_name = RunFile.source, task.answers_file
    # After the commit: a restart between the two finds the file again.
    output.store(run)
    return True


def safe_name(name: str) -> str:
    return re.sub(r"[^\w .()-]", "_", name).lstrip(".")[-60:] or "run"


def _bounds(portal: Portal, task: int, name: str, content: bytes) -> Bounds:
    rows = sum(len(portal.challenge.imported(split_id)) for split_id in portal.challenge.stored(task))
    return Bounds.for_file(name, size=len(content), rows=rows)
