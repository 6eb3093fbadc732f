"""Showing how a run's replies were read: its sample's to its team, and the hidden rows' to the organizers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from evaluator.challenge.config import Task
from evaluator.errors import NotAllowed
from evaluator.items import Answer, Item
from evaluator.reading.model import Unfinished
from evaluator.scoring.outputs import tell_of_sample
from evaluator.scoring.process import Scorer
from evaluator.scoring.rows import ReadRow, read_rows
from portal.accounts.actors import Actor
from portal.accounts.audit import note_reading
from portal.context import Portal
from portal.runs.outputs import stored_output
from portal.scoring.folders import folders_of
from portal.store.files import log_key, output_key, sample_replies_key
from portal.store.tables import Run

_MOST_SHOWN = 200


@dataclass(frozen=True)
class Readings:
    submission: int
    team: str
    rows: int
    unanswered: int
    # Those without an answer first, and then those that are least like their replies.
    shown: list[ReadRow]


def tell_team(portal: Portal, scorer: Scorer, run: int, task: int) -> list[str]:
    """Adds to the run's log how its rehearsal's replies were read. Returns the warnings."""
    if not portal.files.has(sample_replies_key(run)):
        return []
    replies = json.loads(portal.files.get(sample_replies_key(run)))
    text, warnings = scorer.call(tell_of_sample, task, replies, folders_of(portal, task))
    log = portal.files.text(log_key(run))
    if text not in log:
        portal.files.put(log_key(run), f"{log}\n{text}\n".encode(errors="replace"))
    return warnings


def known_readings(
    portal: Portal, task: Task, items: Sequence[Item], answers: Sequence[Answer]
) -> list[ReadRow] | None:
    """None while the scorer has yet to read some. The web server never loads the model."""
    try:
        with replace(folders_of(portal, task.number), turn_seconds=0, progress=None).in_use():
            return read_rows(task, items, answers)
    except Unfinished:
        return None


def readings_of(portal: Portal, actor: Actor, run_id: int) -> Readings:
    actor.require_organizer()
    with portal.database.reading() as session:
        run = session.get(Run, run_id)
        if not run or not portal.files.has(output_key(run_id)):
            raise NotAllowed("This run has no replies.")
        submission, team = run.submission, run.submission.team.name
    task = portal.task(submission.task)
    task.task_kind.require_replies(task.number, "its runs have no replies")
    note_reading(portal, actor, "readings read", f"run {run_id}")
    rows: list[ReadRow] = []
    with stored_output(portal, run) as output:
        answers = output.answers(task)
    for test_set in portal.challenge.test_sets(task.number, submission.phase):
        if positions := test_set.positions(output.asked):
            read = known_readings(portal, task, test_set.items, [answers[position] for position in positions])
            if read is None:
                raise NotAllowed("This run's replies have not all been read yet.")
            rows += read
    rows.sort(key=lambda row: (bool(row.reading), len(row.reading) - len(row.reply)))
    return Readings(
        submission=submission.id,
        team=team,
        rows=len(rows),
        unanswered=sum(not row.reading for row in rows),
        shown=rows[:_MOST_SHOWN],
    )
