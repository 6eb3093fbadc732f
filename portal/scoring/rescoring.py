"""The one path from a change of rows, references or metrics to a new board."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from evaluator.errors import InputError, Reason
from evaluator.items import Split
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing, readable
from portal.context import Portal
from portal.entrants import whose_entrant
from portal.runs.steps import stop_waiting
from portal.scoring.corrections import propose, proposed_challenge, stored_corrections
from portal.scoring.editions import draft, drop_draft, runs_awaited_on, runs_for
from portal.store.editions import LIVE, NEXT, find_edition, submissions_scored_on
from portal.store.tables import (
    ENDED,
    CorrectedReference,
    Edition,
    EditionState,
    Run,
    Score,
    Submission,
    Team,
)
from portal.submissions.phases import is_scored_on
from portal.submissions.reruns import add_free_run


@dataclass(frozen=True)
class Unscorable:
    """An entry whose predictions cannot be scored on the public split as it is now."""

    submission: int
    team: str
    why: str
    can_run_again: bool


def start_rescoring(
    portal: Portal, actor: Actor, number: int, references: Mapping[str, Sequence[str]], phase: str = ""
) -> None:
    """`references` holds the right ones by key, and adds to those proposed. Empty, all is scored afresh."""
    with organizing(portal, actor, "rescoring started", f"task {number}: {', '.join(references)}") as action:
        for key, given in references.items():
            propose(portal, action.session, number, key, given, phase)
        stop_waiting(action.session, [Reason.METRIC_FAILED])
        proposed = proposed_challenge(portal, action.session, portal.task(number).number)
        for test_set in proposed.test_sets(number):
            draft(portal, action.session, test_set, afresh=not references)
        if not pending_editions(portal, action.session, number):
            # A correction may also take back the only one that was proposed.
            _drop_proposal(action.session, number)
    portal.signals.output_stored.send()


def pending_editions(portal: Portal, session: Session, task: int) -> list[Edition]:
    """Those that applying would put on the boards."""
    found = (find_edition(session, split_id, NEXT) for split_id in portal.challenge.stored(task))
    return [edition for edition in found if edition and edition.state != EditionState.SHOWN]


def has_changed_files(portal: Portal, session: Session, task: int) -> bool:
    found = (find_edition(session, split_id, LIVE) for split_id in portal.challenge.stored(task))
    return any(edition and edition.state == EditionState.COMING for edition in found)


def progress_of(portal: Portal, session: Session, editions: Sequence[Edition]) -> tuple[int, int]:
    """The runs that have been scored on all of these, and those that must be."""
    every: set[int] = set()
    lacking: set[int] = set()
    for edition in editions:
        every.update(session.scalars(runs_for(portal.challenge, edition).where(~Submission.is_withdrawn)))
        lacking.update(session.scalars(runs_awaited_on(portal.challenge, edition)))
    return len(every - lacking), len(every)


def digest_of(editions: Sequence[Edition]) -> str:
    return hashlib.sha256(json.dumps([edition.tag for edition in editions]).encode()).hexdigest()[:16]


def apply_rescoring(portal: Portal, actor: Actor, number: int, *, seen: str) -> None:
    with organizing(portal, actor, "rescoring applied") as action:
        session = action.session
        editions = pending_editions(portal, session, portal.task(number).number)
        if not editions or digest_of(editions) != seen:
            raise InputError("The corrections have changed since your preview. Look at them again.")
        done, total = progress_of(portal, session, editions)
        if done < total:
            raise InputError(
                "Some submissions are still being scored again. Look at the rank changes once more."
            )
        keys = [correction.key for correction in stored_corrections(session, number, is_applied=False)]
        action.detail = f"task {number}, {total} submissions; corrected: {readable(keys)}"
        portal.change_challenge(proposed_challenge(portal, session, number))
        session.execute(update(CorrectedReference).filter_by(task=number).values(is_applied=True))
        for edition in editions:
            others = update(Edition).filter_by(**edition.split_id._asdict()).where(Edition.id != edition.id)
            session.execute(others.values(state=EditionState.PAST))
            edition.state = EditionState.SHOWN


def apply_when_done(portal: Portal, actor: Actor) -> None:
    """For the demo, whose metrics change with the vision extra, and which has nobody to approve that."""
    for number in (task.number for task in portal.challenge.ready_tasks):
        with portal.database.reading() as session:
            editions = pending_editions(portal, session, number)
            if {edition.state for edition in editions} != {EditionState.COMING}:
                continue
            done, total = progress_of(portal, session, editions)
        if done == total:
            apply_rescoring(portal, actor, number, seen=digest_of(editions))


def discard_rescoring(portal: Portal, actor: Actor, number: int) -> None:
    """What the challenge's files have changed stays until they are changed back."""
    with organizing(portal, actor, "rescoring discarded", f"task {number}") as action:
        _drop_proposal(action.session, number)


def unscorable_entries(portal: Portal, session: Session, task: int) -> list[Unscorable]:
    can_run_again = whose_entrant(lambda entrant: entrant.can_run_again)
    found = []
    for split_id in (
        split_id for split_id in portal.challenge.stored(task) if split_id.split == Split.PUBLIC
    ):
        edition = find_edition(session, split_id, NEXT)
        if not edition:
            continue
        query = (
            select(Submission.id, Team.name, func.max(Score.problem), can_run_again)
            .join_from(Score, Run)
            .join(Submission)
            .join(Team)
            .where(
                Score.edition_id == edition.id, Score.problem != "", is_scored_on(portal.challenge, split_id)
            )
            .where(~Submission.is_withdrawn, Team.disqualified_for == "")
            .where(Submission.id.not_in(submissions_scored_on(edition)))
        )
        found += [Unscorable(*row) for row in session.execute(query.group_by(Submission.id))]
    return found


def rerun_unscorable(portal: Portal, actor: Actor, number: int) -> str:
    """Returns what was done."""
    with organizing(portal, actor, "outdated submissions rerun") as action:
        found = unscorable_entries(portal, action.session, portal.task(number).number)
        entries = [action.session.get_one(Submission, gap.submission) for gap in found if gap.can_run_again]
        idle = [entry for entry in entries if all(run.state in ENDED for run in entry.runs)]
        for entry in idle:
            add_free_run(portal, entry)
        action.detail = f"Task {number}: {len(idle)} submissions are queued, at no cost to their teams."
        if files := [str(gap.submission) for gap in found if not gap.can_run_again]:
            action.detail += f" Uploaded runs cannot be rerun: submissions {', '.join(files)}."
    return action.detail


def _drop_proposal(session: Session, task: int) -> None:
    session.execute(delete(CorrectedReference).filter_by(task=task, is_applied=False))
    for edition in session.scalars(select(Edition).filter_by(task=task, state=EditionState.DRAFT)).all():
        drop_draft(session, edition)
