"""Accepting a repo. The form, the API and the command line all come through here."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.errors import Failed, FailedBefore, Failure, InputError, MedVQAError, Reason
from evaluator.repos import parse_repo
from portal.accounts.actors import Actor
from portal.accounts.notifying import notify
from portal.accounts.teams import teammate_owning
from portal.api_types import Receipt
from portal.context import Portal
from portal.entrants.hub_model import HubModel
from portal.runs.steps import fail_or_retry, new_run
from portal.runs.summary import costs, current_step
from portal.store.tables import Run, State, StepKind, Submission
from portal.submissions.admission import BARRED, Admission
from portal.submissions.checks import check_repo, check_unclaimed, entrants_for, pin, task_for_repos
from portal.submissions.choices import has_failed

# A run that waits for the Hub keeps its team's `again` as this warning.
AGAIN = "Your team has agreed to a run even if this commit has failed before."


def submit_repo(
    portal: Portal,
    actor: Actor,
    *,
    task: int,
    repo: str,
    revision: str = "",
    baseline: str = "",
    again: bool = False,
    source: str = "",
) -> Receipt:
    """Check the repo, pin its commit and queue it. A refusal raises, and stores nothing.

    With a `source`, it enters as that entrant or not at all.
    """
    admission = Admission(portal, actor, task, portal.now(), baseline)
    admission.check()
    repo_id, chosen = parse_repo(repo, revision, portal.hub.endpoint)
    # Each asks the Hub, whose own limit would then hit every team.
    portal.rates.count("100/hour", "attempts to submit", actor.user_id)
    chosen_task = task_for_repos(portal, task)
    entrants = entrants_for(chosen_task, source)
    try:
        entrant, examined = check_repo(
            portal, actor, chosen_task, entrants, repo_id, chosen, is_baseline=bool(baseline)
        )
    except Failed as error:
        if error.failure.fault == "participant":
            raise
        return _accept_unchecked(admission, entrants[0].source, repo_id, chosen, error.failure, again=again)
    with portal.database.transaction() as session:
        submission = admission.submission(session, source=entrant.source, revision=chosen)
        check_unclaimed(portal, session, entrant, examined, submission)
        submission = same_commit(session, submission, examined.identity) or submission
        if is_new_run := has_failed(submission):
            # A failed commit may come again from a copy of its repo, the first being gone.
            pin(submission, examined)
            earlier = charged_failure(submission)
            admission.add_run(session, submission, new_run(StepKind.PREPARE))
            # Last, so that nobody is asked who would be refused anyway.
            _ask_first(earlier, again=again)
            owner = teammate_owning(session, actor, examined.repo.repo_id)
            if owner and owner.id != actor.user_id:
                notify(portal, session, owner.id, f"{actor.name} has submitted your repo for the team.")
        elif submission.is_withdrawn:
            raise InputError(how_to_restore(submission))
    portal.signals.run_queued.send()
    return Receipt(submission.id, examined.repo.repo_id, examined.repo.commit, is_new_run)


def submit_to_all_tasks(
    portal: Portal, actor: Actor, *, model: str, revision: str = ""
) -> dict[int, Receipt | MedVQAError]:
    """By the number of each task that takes models. A refusal for one does not stop the others."""
    outcomes: dict[int, Receipt | MedVQAError] = {}
    for task in portal.challenge.ready_tasks:
        if HubModel.source in task.accepts:
            try:
                outcomes[task.number] = submit_repo(
                    portal, actor, task=task.number, repo=model, revision=revision, source=HubModel.source
                )
            except MedVQAError as error:
                outcomes[task.number] = error
    if not outcomes:
        raise InputError("No task takes a model.")
    return outcomes


def same_commit(session: Session, submission: Submission, commit: str) -> Submission | None:
    same = select(Submission).filter_by(
        team_id=submission.team_id, task=submission.task, phase=submission.phase, commit=commit
    )
    return session.scalar(same)


def how_to_restore(submission: Submission) -> str:
    """What to tell someone who has sent a withdrawn submission again."""
    if submission.team.is_baseline:
        advice = "Restore it under Admin → Submissions."
    elif submission.is_barred:
        advice = BARRED
    else:
        advice = "To bring it back, open it under My submissions and choose Restore."
    return f"This is submission {submission.id}, which is withdrawn, so nothing was added. {advice}"


def charged_failure(entry: Submission) -> str:
    """How its last run failed, if that used a run. The detail of a hidden run is left out."""
    if not (entry.runs and has_failed(entry) and costs(last := entry.runs[-1])):
        return ""
    why = Failure(reason=Reason(str(last.reason)), detail=last.detail).message
    return f"Commit {str(entry.commit)[:7]} failed as submission {entry.id}, which used a run. {why}"


def _ask_first(earlier: str, *, again: bool) -> None:
    if earlier and not again:
        raise FailedBefore(f"{earlier} Running it again uses another run, so nothing was added.")


def _accept_unchecked(
    admission: Admission, source: str, repo_id: str, revision: str | None, failure: Failure, *, again: bool
) -> Receipt:
    with admission.portal.database.transaction() as session:
        # The late check may find it to be one of the entrants after this.
        submission = admission.submission(session, source=source, repo_id=repo_id, revision=revision)
        same = select(Submission).filter_by(
            team_id=submission.team_id,
            task=submission.task,
            phase=submission.phase,
            repo_id=repo_id,
            revision=revision,
        )
        if waiting := session.scalar(
            same.join(Run).where(Run.state == State.CHECKING, Submission.commit.is_(None))
        ):
            if again:
                waiting.runs[-1].warnings = [AGAIN]
            # The team may have pushed again meanwhile, and means the repo as it is now.
            waiting.accepted_at = max(waiting.accepted_at, admission.at)
            return Receipt(waiting.id, repo_id, None, is_new_run=False)
        run = new_run(StepKind.CHECK, warnings=[AGAIN] if again else [])
        fail_or_retry(admission.portal, current_step(run), failure)
        admission.add_run(session, submission, run)
        # A full commit is known without the Hub.
        if revision and (known := same_commit(session, submission, revision)):
            _ask_first(charged_failure(known), again=again)
    return Receipt(submission.id, repo_id, None, is_new_run=True)
