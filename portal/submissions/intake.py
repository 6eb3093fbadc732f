"""Accepting a repo. The form, the API and the command line all come through here."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.errors import Failed, FailedBefore, Failure, Reason
from evaluator.repos import parse_repo
from portal.accounts.actors import Actor
from portal.api_types import Receipt
from portal.context import Portal
from portal.entrants import hub_entrants
from portal.runs.steps import fail_or_retry, new_run
from portal.runs.summary import costs, current_step
from portal.store.tables import Run, State, StepKind, Submission
from portal.submissions.admission import Admission
from portal.submissions.checks import check_repo, check_unclaimed, task_for_repos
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
) -> Receipt:
    """Check the repo, pin its commit and queue it. A refusal raises, and stores nothing."""
    admission = Admission(portal, actor, task, portal.now(), baseline)
    admission.check()
    repo_id, chosen = parse_repo(repo, revision, portal.hub.endpoint)
    # Each asks the Hub, whose own limit would then hit every team.
    portal.rates.count("100/hour", "attempts to submit", actor.user_id)
    try:
        entrant, checked = check_repo(
            portal, actor, task_for_repos(portal, task), repo_id, chosen, is_baseline=bool(baseline)
        )
    except Failed as error:
        if error.failure.fault == "participant":
            raise
        return _accept_unchecked(admission, repo_id, chosen, error.failure, again=again)
    with portal.database.transaction() as session:
        submission = admission.submission(session, source=entrant.source, revision=chosen)
        check_unclaimed(session, checked, submission.team_id)
        submission = same_commit(session, submission, checked.commit) or submission
        if is_new_run := has_failed(submission):
            # A failed commit may come again from a copy of its repo, the first being gone.
            submission.repo_id, submission.commit = checked.repo_id, checked.commit
            earlier = charged_failure(submission)
            admission.add_run(session, submission, new_run(StepKind.PREPARE))
            # Last, so that nobody is asked who would be refused anyway.
            _ask_first(earlier, again=again)
    portal.signals.run_queued.send()
    return Receipt(submission.id, checked.repo_id, checked.commit, is_new_run)


def same_commit(session: Session, submission: Submission, commit: str) -> Submission | None:
    same = select(Submission).filter_by(
        team_id=submission.team_id, task=submission.task, phase=submission.phase, commit=commit
    )
    return session.scalar(same)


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
    admission: Admission, repo_id: str, revision: str | None, failure: Failure, *, again: bool
) -> Receipt:
    with admission.portal.database.transaction() as session:
        # The late check may find it to be another.
        entrant = hub_entrants(admission.portal.task(admission.task))[0]
        submission = admission.submission(session, source=entrant.source, repo_id=repo_id, revision=revision)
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
