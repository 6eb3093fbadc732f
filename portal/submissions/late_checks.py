"""The questions to the Hub that are asked after a submission has been accepted."""

import re
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import dropwhile

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from evaluator.errors import Failed, Failure, Reason
from evaluator.repos import COMMIT
from portal.accounts.actors import actor_of
from portal.context import Portal
from portal.entrants import hub_entrants
from portal.entrants.base import Examined
from portal.runs.steps import fail, fail_or_retry, finish, is_due, new_run
from portal.runs.summary import current_step
from portal.store.tables import PaidBy, Run, State, Step, StepKind, Submission, User
from portal.submissions.checks import check_repo, check_unclaimed, may_submit, pin
from portal.submissions.choices import has_failed
from portal.submissions.intake import AGAIN, charged_failure, how_to_restore, same_commit
from portal.submissions.phases import phases_of

_PINNED_BY_DATE = (
    "The Hub was down at arrival, so the commit was chosen by its date, which its author can set."
)
_MOST_MODELS = 20
_GIVE_UP_AFTER = timedelta(days=1)


def check_waiting(portal: Portal) -> None:
    """Make the checks that had to wait for the Hub, oldest first, until it fails again."""
    with portal.database.reading() as session:
        waiting = session.scalars(
            select(Step.run_id).where(Step.kind == StepKind.CHECK, is_due(portal)).order_by(Step.run_id)
        )
        run_ids = list(waiting)
    for run_id in run_ids:
        if not _check_late(portal, run_id):
            return


def flag_changed_models(portal: Portal) -> None:
    """A pinned script could load weights from a second repo, which was still training at the deadline."""
    # In any order, so that a model which the Hub keeps failing on holds up no other run.
    unchecked = select(Run).where(Run.has_unchecked_models).order_by(func.random()).limit(10)
    with portal.database.reading() as session:
        work = [
            (run.id, _last_arrival(run.submission), run.record["models"])
            for run in session.scalars(unchecked)
        ]
    for run_id, arrival, models in work:
        loaded = [(model, commit) for model, commits in models.items() for commit in commits.split(",")]
        try:
            flags = [flag for pair in loaded[:_MOST_MODELS] if (flag := _model_flag(portal, *pair, arrival))]
        except Failed:
            if portal.now() - arrival < _GIVE_UP_AFTER:
                continue
            flags = ["The Hub would not say when its models were made."]
        if len(loaded) > _MOST_MODELS:
            flags.append(f"It loaded {len(loaded)} models, of which {_MOST_MODELS} were checked.")
        with portal.database.transaction() as session:
            run = session.get_one(Run, run_id)
            run.flags, run.has_unchecked_models = run.flags + flags, False


def _model_flag(portal: Portal, model: str, commit: str, arrival: datetime) -> str:
    try:
        is_new = portal.hub.commit_at(model, commit, arrival) != commit
    except Failed as error:
        if error.failure.fault == "platform":
            raise
        return f"It loaded {model} at {commit[:7]}, which the Hub does not show."
    return f"It loaded {model} at {commit[:7]}, which was made after it arrived." if is_new else ""


def _last_arrival(submission: Submission) -> datetime:
    return max(
        [
            submission.accepted_at,
            *(run.created_at for run in submission.runs if run.paid_by != PaidBy.ORGANIZERS),
        ]
    )


def _check_late(portal: Portal, run_id: int) -> bool:
    """False when the Hub is still not answering."""
    with portal.database.reading() as session:
        submission = session.get_one(Run, run_id).submission
        submitter = actor_of(portal, session.get_one(User, submission.user_id))
        is_baseline = submission.team.is_baseline
    # They may have left the team since.
    actor = replace(submitter, team_id=submission.team_id)
    repo_id, revision = str(submission.repo_id), submission.revision
    try:
        if submission.task not in [task.number for task in portal.challenge.ready_tasks]:
            raise Failed(Reason.PLATFORM_ERROR, "The task has been removed.")
        task = portal.task(submission.task)
        entrants = list(dropwhile(lambda entrant: entrant.source != submission.source, hub_entrants(task)))
        if not entrants:
            raise Failed(Reason.PLATFORM_ERROR, f"The task no longer takes a {submission.source}.")
        if not (is_baseline or may_submit(portal, actor, repo_id)):
            # First, or the history of a repo would tell a stranger what the organizers' token can read.
            check_repo(portal, actor, task, entrants, repo_id, revision)
        is_exact = re.fullmatch(COMMIT, revision or "") is not None
        if not is_exact and not (revision := portal.hub.commit_at(repo_id, revision, submission.accepted_at)):
            raise Failed(Reason.REVISION_NOT_FOUND, f"{repo_id} had no commit yet when it was submitted.")
        entrant, examined = check_repo(
            portal, actor, task, entrants, repo_id, revision, is_baseline=is_baseline
        )
        with portal.database.transaction() as session:
            run = session.get_one(Run, run_id)
            if run.state == State.CHECKING:
                run.submission.source = entrant.source
                run.flags = [] if is_exact else [_PINNED_BY_DATE]
                check_unclaimed(portal, session, entrant, examined, run.submission)
                _pin(portal, session, run, examined, is_proven=is_exact or not _has_closed(portal, run))
    except Failed as error:
        with portal.database.transaction() as session:
            run = session.get_one(Run, run_id)
            if run.state == State.CHECKING:
                fail_or_retry(portal, current_step(run), error.failure)
        return error.failure.reason != Reason.HUB_UNAVAILABLE and not error.failure.holds_runner
    portal.signals.run_queued.send()
    return True


def _has_closed(portal: Portal, run: Run) -> bool:
    submission = run.submission
    own = (phase for phase in phases_of(portal, submission.team) if phase.name == submission.phase)
    return not submission.team.is_baseline and any(
        phase.closes and phase.closes <= portal.now() for phase in own
    )


def _pin(portal: Portal, session: Session, run: Run, examined: Examined, *, is_proven: bool) -> None:
    """Unless it `is_proven`, the commit may have been pushed after the deadline, with an earlier date."""
    submission = run.submission
    is_agreed = AGAIN in run.warnings or run.paid_by == PaidBy.ORGANIZERS
    run.warnings = []
    if earlier := same_commit(session, submission, examined.identity):
        detail = f"See submission {earlier.id}."
        if not is_agreed and (failure := charged_failure(earlier)):
            # Nobody is there to be asked.
            detail = f"{failure} This did not use a run. To run it again, submit it once more."
        elif has_failed(earlier) and not earlier.is_barred:
            earlier.repo_id, earlier.is_withdrawn = examined.repo.repo_id, False
            paid = {"created_at": run.created_at, "paid_by": run.paid_by}
            again = new_run(StepKind.CHECK, **paid)
            earlier.runs.append(again)
            _queue(portal, again, is_proven=is_proven)
        elif earlier.is_withdrawn:
            detail = how_to_restore(earlier)
        fail(portal, run, Failure(reason=Reason.DUPLICATE, detail=detail))
        return
    pin(submission, examined)
    _queue(portal, run, is_proven=is_proven)


def _queue(portal: Portal, run: Run, *, is_proven: bool) -> None:
    if is_proven:
        finish(portal, current_step(run))
    else:
        fail_or_retry(portal, current_step(run), Failure(reason=Reason.COMMIT_UNPROVEN))
