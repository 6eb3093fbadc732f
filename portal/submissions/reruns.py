"""Running submissions again, and giving runs back. Neither costs a team anything."""

from evaluator.errors import InputError, Reason
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.accounts.notifying import notify_team
from portal.context import Portal
from portal.entrants import entrant_of
from portal.runs.steps import finish, new_run, try_now
from portal.runs.summary import costs, current_step, steps_of
from portal.store.tables import ENDED, PaidBy, Purpose, State, StepKind, Submission
from portal.submissions.changes import accessible


def rerun(portal: Portal, actor: Actor, submission: int) -> None:
    """The scores that it has stay until the new run has others. A final run that failed is tried again."""
    with organizing(portal, actor, "rerun", f"submission {submission}") as action:
        entry = accessible(action.session, actor, submission)
        last = entry.runs[-1]
        rescorings = [step for run in entry.runs for step in steps_of(run, StepKind.RESCORE) if step.reason]
        if rescorings:
            for step in rescorings:
                try_now(step)
        elif last.state == State.SCORING and last.reason:
            try_now(current_step(last))
        elif last.state not in ENDED:
            raise InputError("Its run is still open. Cancel that first.")
        elif entrant_of(entry.source).can_run_again:
            is_final_run = last.purpose == Purpose.PRIVATE and last.state == State.FAILED
            add_free_run(portal, entry, Purpose.PRIVATE if is_final_run else Purpose.PUBLIC)
        else:
            last.paid_by = last.paid_by if costs(last) else PaidBy.ORGANIZERS
            try_now(current_step(last))
    portal.signals.output_stored.send()


def accept_commit(portal: Portal, actor: Actor, submission: int) -> None:
    with organizing(portal, actor, "commit accepted", f"submission {submission}") as action:
        run = accessible(action.session, actor, submission).runs[-1]
        if run.reason != Reason.COMMIT_UNPROVEN:
            raise InputError("This submission's commit is not waiting to be accepted.")
        finish(portal, current_step(run))
    portal.signals.run_queued.send()


def refund(portal: Portal, actor: Actor, submission: int) -> None:
    with organizing(portal, actor, "runs refunded", f"submission {submission}") as action:
        entry = accessible(action.session, actor, submission)
        if any(costs(run) for run in entry.runs):
            notify_team(
                portal, action.session, actor, entry.team_id, f"given back the runs of submission {entry.id}"
            )
        for run in entry.runs:
            run.paid_by = PaidBy.ORGANIZERS


def add_free_run(portal: Portal, submission: Submission, purpose: Purpose = Purpose.PUBLIC) -> None:
    first = StepKind.PREPARE if submission.commit else StepKind.CHECK
    submission.runs.append(
        new_run(first, purpose=purpose, created_at=portal.now(), paid_by=PaidBy.ORGANIZERS)
    )
    portal.database.after_commit(portal.signals.run_queued.send)
    if purpose == Purpose.PRIVATE:
        portal.database.after_commit(portal.signals.results_changed.send)
