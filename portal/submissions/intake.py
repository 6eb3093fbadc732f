"""Accepting a repo. The form, the API and the command line all come through here."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.errors import Failed, Failure
from evaluator.repos import parse_repo
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.store.tables import Origin, Run, State, Submission
from portal.submissions.admission import Arrival
from portal.submissions.checks import check_repo, check_unclaimed
from portal.submissions.states import Event, fail_or_retry, new_run


@dataclass(frozen=True)
class Receipt:
    submission: int
    # The repo's ID, or the file's name.
    name: str
    # None while the Hub is not answering.
    commit: str | None
    # False when the submission was already waiting, running or scored.
    is_new_run: bool


def submit_repo(
    portal: Portal, actor: Actor, *, task: int, repo: str, revision: str = "", baseline: str = ""
) -> Receipt:
    """Check the repo, pin its commit and queue it. A refusal raises, and stores nothing."""
    arrival = Arrival(portal, actor, task, portal.now(), baseline)
    arrival.check()
    repo_id, chosen = parse_repo(repo, revision, portal.hub.endpoint)
    # Each asks the Hub, whose own limit would then hit every team.
    portal.rates.count("100/hour", "attempts to submit", actor.user_id)
    try:
        checked = check_repo(
            portal, actor, portal.task(task, accepting="repo"), repo_id, chosen, is_baseline=bool(baseline)
        )
    except Failed as error:
        if error.failure.fault == "participant":
            raise
        return _accept_unchecked(arrival, repo_id, chosen, error.failure)
    with portal.database.transaction() as session:
        entry = arrival.submission(session, source=Origin.REPO, revision=chosen)
        check_unclaimed(session, checked, entry.team_id)
        entry = same_commit(session, entry, checked.commit) or entry
        if is_new_run := needs_run(entry):
            # A failed commit may come again from a copy of its repo, the first being gone.
            entry.repo_id, entry.commit = checked.repo_id, checked.commit
            arrival.add_run(session, entry, new_run(Event.ACCEPT_COMMIT))
    portal.run_queued.send()
    return Receipt(entry.id, checked.repo_id, checked.commit, is_new_run)


def same_commit(session: Session, entry: Submission, commit: str) -> Submission | None:
    same = select(Submission).filter_by(
        team_id=entry.team_id, task=entry.task, phase=entry.phase, commit=commit
    )
    return session.scalar(same)


def needs_run(entry: Submission) -> bool:
    return all(run.state == State.FAILED for run in entry.runs)


def _accept_unchecked(arrival: Arrival, repo_id: str, revision: str | None, failure: Failure) -> Receipt:
    with arrival.portal.database.transaction() as session:
        entry = arrival.submission(session, source=Origin.REPO, repo_id=repo_id, revision=revision)
        same = select(Submission).filter_by(
            team_id=entry.team_id, task=entry.task, phase=entry.phase, repo_id=repo_id, revision=revision
        )
        if waiting := session.scalar(
            same.join(Run).where(Run.state == State.CHECKING, Submission.commit.is_(None))
        ):
            # The team may have pushed again meanwhile, and means the repo as it is now.
            waiting.accepted_at = max(waiting.accepted_at, arrival.at)
            return Receipt(waiting.id, repo_id, None, is_new_run=False)
        run = new_run(Event.ACCEPT_UNCHECKED)
        fail_or_retry(arrival.portal, run, failure)
        arrival.add_run(session, entry, run)
    return Receipt(entry.id, repo_id, None, is_new_run=True)
