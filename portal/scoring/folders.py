"""What a portal keeps of its slow metrics' work, and what it tells organizers of it."""

from contextlib import suppress

from sqlalchemy import select

from evaluator.metrics.judging.judge import VERDICTS, Judge
from evaluator.reading.model import READINGS
from evaluator.scoring.readiness import judge_costs
from evaluator.scoring_folders import ScoringFolders
from evaluator.tables.sheets import as_csv
from portal.accounts.actors import Actor
from portal.accounts.audit import note_reading
from portal.context import Portal
from portal.store.tables import Edition, EditionState, Run, Step

_ENTRY = ("question", "reference_answers", "answer", "explanation")
_MOST_NOTES = 5
_TURN_SECONDS = 20


def folders_of(portal: Portal, task: int) -> ScoringFolders:
    cache = portal.database.path.parent / "cache"
    return ScoringFolders(
        portal.files.folder, cache, cache / f"progress-{task}.txt", turn_seconds=_TURN_SECONDS
    )


def keep_verdicts(portal: Portal) -> None:
    """And readings. Another process writes them, so the storage's copies must be told."""
    if portal.backups and sum(portal.files.notice(f"{kind}/*/*.jsonl") for kind in (VERDICTS, READINGS)):
        portal.database.count_change()
        portal.backups.request(urgent=False)


def scoring_notes(portal: Portal, actor: Actor) -> list[str]:
    actor.require_organizer()
    notes = []
    for task in portal.challenge.ready_tasks:
        with suppress(FileNotFoundError):
            if progress := folders_of(portal, task.number).progress:
                notes.append(f"Task {task.number} is being scored. {progress.read_text()}.")
        notes += rescoring_notes(portal, task.number)
        notes += judge_costs(portal.challenge, task)
    return notes


def rescoring_notes(portal: Portal, task: int) -> list[str]:
    put_off = (
        select(Run.submission_id, Step.hidden_detail)
        .join_from(Step, Run)
        .join(Edition, Edition.id == Step.edition_id)
    )
    put_off = put_off.where(
        Edition.task == task, Edition.state != EditionState.PAST, Step.reason.is_not(None)
    )
    with portal.database.reading() as session:
        problems = session.execute(put_off.distinct().limit(_MOST_NOTES)).all()
    return [
        f"Scoring task {task} again has to wait. Submission {submission}: {problem}"
        for submission, problem in problems
    ]


def verdicts_file(portal: Portal, actor: Actor, task: int) -> bytes:
    note_reading(portal, actor, "verdicts read", f"task {task}")
    rows = (
        (
            variant.name,
            record["model"],
            *(str(record["entry"].get(name, "")) for name in _ENTRY),
            record["score"],
            record["reason"],
        )
        for variant, judge in portal.task(task).variants(Judge)
        for record in judge.journal(portal.files.folder).records.values()
    )
    return as_csv(["metric", "model", *_ENTRY, "score", "reason"], rows)
