"""Running submissions again, and giving runs back. Neither costs a team anything."""

from evaluator.errors import InputError, Reason
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.store.tables import ENDED, Origin, PaidBy, Purpose, State, Submission
from portal.submissions.changes import accessible
from portal.submissions.quotas import costs
from portal.submissions.states import Event, advance, new_run


def rerun(portal: Portal, actor: Actor, submission: int) -> None:
    """The scores that it has stay until the new run has others. A final run that failed is tried again."""
    with organizing(portal, actor, "rerun", f"submission {submission}") as action:
        entry = accessible(action.session, actor, submission)
        if (last := entry.runs[-1]).state == State.SCORING and last.reason:
            advance(last, Event.RETRY)
        elif last.state not in ENDED:
            raise InputError("Its run is still open. Cancel that first.")
        elif entry.source == Origin.REPO:
            is_final_run = last.purpose == Purpose.PRIVATE and last.state == State.FAILED
            add_free_run(portal, entry, Purpose.PRIVATE if is_final_run else Purpose.PUBLIC)
        else:
            last.paid_by = last.paid_by if costs(last) else PaidBy.ORGANIZERS
            last.retries = {}
            advance(last, Event.SCORE_AGAIN)
    portal.output_stored.send()


def accept_commit(portal: Portal, actor: Actor, submission: int) -> None:
    with organizing(portal, actor, "commit accepted", f"submission {submission}") as action:
        run = accessible(action.session, actor, submission).runs[-1]
        if run.reason != Reason.COMMIT_UNPROVEN:
            raise InputError("This submission's commit is not waiting to be accepted.")
        advance(run, Event.PIN)
    portal.run_queued.send()


def refund(portal: Portal, actor: Actor, submission: int) -> None:
    with organizing(portal, actor, "runs refunded", f"submission {submission}") as action:
        for run in accessible(action.session, actor, submission).runs:
            run.paid_by = PaidBy.ORGANIZERS


def add_free_run(portal: Portal, entry: Submission, purpose: Purpose = Purpose.PUBLIC) -> None:
    event = Event.ACCEPT_COMMIT if entry.commit else Event.ACCEPT_UNCHECKED
    entry.runs.append(new_run(event, purpose=purpose, created_at=portal.now(), paid_by=PaidBy.ORGANIZERS))
    portal.database.after_commit(portal.run_queued.send)
    if purpose == Purpose.PRIVATE:
        portal.database.after_commit(portal.results_changed.send)
