"""Running submissions again, and giving runs back. Neither costs a team anything."""

from sqlalchemy import select

from evaluator.errors import InputError
from evaluator.items import Split
from evaluator.running.job import Stage
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.leaderboard.entries import final_entries
from portal.store.tables import ENDED, Origin, PaidBy, Run, Score, State, Submission
from portal.submissions.changes import accessible
from portal.submissions.quotas import costs
from portal.submissions.states import clear_failure


def rerun(portal: Portal, actor: Actor, submission: int) -> None:
    """The scores that it has stay until the new run has others."""
    with organizing(portal, actor, "rerun", f"submission {submission}") as action:
        entry = accessible(action.session, actor, submission)
        if (last := entry.runs[-1]).state not in ENDED:
            raise InputError("Its run is still open. Cancel that first.")
        if entry.source == Origin.REPO:
            _add_run(portal, entry)
        else:
            last.paid_by = last.paid_by if costs(last) else PaidBy.ORGANIZERS
            clear_failure(last)
            last.state, last.retries = State.SCORING, {}
    portal.run_queued.send()
    portal.output_stored.send()


def rerun_finals(portal: Portal, actor: Actor, number: int) -> str:
    """Those that have no score on the final split as it is now. Returns what was done."""
    with organizing(portal, actor, "final entries rerun") as action:
        session, task = action.session, portal.task(number)
        if not portal.challenge.items(number, Split(task.final_split)):
            raise InputError(f"Task {number} has no {task.final_split} split yet. Import it first.")
        is_current = Score.references_checksum == portal.challenge.checksum(number, Split(task.final_split))
        scored = set(session.scalars(select(Score.submission_id).where(is_current).distinct()))
        started, files = [], []
        for submission in final_entries(portal, session, task):
            entry = session.get_one(Submission, submission)
            if submission in scored or entry.runs[-1].state not in ENDED:
                continue
            if entry.source == Origin.REPO:
                # Its public score may come out a little lower, and another entry would then be the best.
                entry.is_final = True
                _add_run(portal, entry)
                started.append(submission)
            else:
                files.append(submission)
        action.detail = f"Task {number}: {len(started)} final entries are queued."
        if files:
            action.detail += f" Uploaded runs cannot be rerun: submissions {', '.join(map(str, files))}."
    portal.run_queued.send()
    return action.detail


def refund(portal: Portal, actor: Actor, submission: int) -> None:
    with organizing(portal, actor, "runs refunded", f"submission {submission}") as action:
        for run in accessible(action.session, actor, submission).runs:
            run.paid_by = PaidBy.ORGANIZERS


def _add_run(portal: Portal, entry: Submission) -> None:
    state = State.QUEUED if entry.commit else State.CHECKING
    entry.runs.append(Run(created_at=portal.now(), state=state, stage=Stage.CHECK, paid_by=PaidBy.ORGANIZERS))
