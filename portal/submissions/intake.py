"""Accepting a repo. The form, the API and the command line all come through here."""

from dataclasses import dataclass

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from evaluator.errors import Failed, Failure, InputError, Reason
from evaluator.hub import Repo, parse_repo
from evaluator.running.job import Stage
from portal.accounts.actors import Actor, actor_of
from portal.context import Portal
from portal.store.tables import Run, Source, State, Submission, User
from portal.submissions.checks import check_repo, check_unclaimed
from portal.submissions.endings import clear_failure, fail, fail_or_retry

MAIN_PHASE = "main"
_MOST_UNCHECKED_A_TEAM = 10


@dataclass(frozen=True)
class Receipt:
    submission: int
    # The repo's ID, or the file's name.
    name: str
    # None while the Hub is not answering.
    commit: str | None
    # False when the submission was already waiting, running or scored.
    is_new_run: bool


def submit_repo(portal: Portal, actor: Actor, *, task: int, repo: str, revision: str = "") -> Receipt:
    """Check the repo, pin its commit and queue it. A refusal raises, and stores nothing."""
    user_id = actor.require_user()
    repo_id, chosen = parse_repo(repo, revision)
    entry = Submission(
        team_id=actor.team_id,
        user_id=user_id,
        task=task,
        phase=MAIN_PHASE,
        accepted_at=portal.now(),
        source=Source.REPO,
        repo_id=repo_id,
        revision=chosen,
    )
    try:
        checked = check_repo(portal, actor, portal.task(task, accepting="repo"), repo_id, chosen)
    except Failed as error:
        if error.failure.fault == "participant":
            raise
        return _accept_unchecked(portal, entry, error.failure)
    with portal.database.transaction() as session:
        check_unclaimed(session, checked, entry.team_id)
        entry = _same_commit(session, entry, checked) or entry
        if is_new_run := _queue_unless_done(portal, entry):
            # A failed commit may come again from a copy of its repo, the first being gone.
            entry.repo_id, entry.commit = checked.repo_id, checked.commit
            session.add(entry)
    portal.run_queued.send()
    return Receipt(entry.id, checked.repo_id, checked.commit, is_new_run)


def check_waiting(portal: Portal) -> None:
    """Make the checks that had to wait for the Hub, oldest first, until it fails again."""
    is_due = or_(Run.not_before.is_(None), Run.not_before <= portal.now())
    with portal.database.reading() as session:
        waiting = session.scalars(select(Run.id).where(Run.state == State.CHECKING, is_due).order_by(Run.id))
        run_ids = list(waiting)
    for run_id in run_ids:
        if not _check_late(portal, run_id):
            return


def _accept_unchecked(portal: Portal, entry: Submission, failure: Failure) -> Receipt:
    unchecked = (
        select(Submission).join(Run).where(Run.state == State.CHECKING, Submission.team_id == entry.team_id)
    )
    with portal.database.transaction() as session:
        waiting = session.scalars(unchecked).all()
        for other in waiting:
            if (other.task, other.repo_id, other.revision) == (entry.task, entry.repo_id, entry.revision):
                return Receipt(other.id, str(other.repo_id), None, is_new_run=False)
        if len(waiting) >= _MOST_UNCHECKED_A_TEAM:
            raise InputError(
                f"{len(waiting)} submissions of yours already wait for the Hub. Try again later."
            )
        run = Run(created_at=portal.now(), stage=Stage.CHECK, retries={})
        entry.runs.append(run)
        fail_or_retry(portal, run, failure, retry_as=State.CHECKING)
        session.add(entry)
    return Receipt(entry.id, str(entry.repo_id), None, is_new_run=True)


def _check_late(portal: Portal, run_id: int) -> bool:
    """False when the Hub is still not answering."""
    with portal.database.reading() as session:
        entry = session.get_one(Run, run_id).submission
        actor = actor_of(portal, session.get_one(User, entry.user_id))
    try:
        if entry.task not in [task.number for task in portal.challenge.ready_tasks]:
            raise Failed(Reason.PLATFORM_ERROR, "The task has been removed.")
        task = portal.task(entry.task)
        checked = check_repo(portal, actor, task, str(entry.repo_id), entry.revision)
        with portal.database.transaction() as session:
            _pin_late(portal, session, session.get_one(Run, run_id), checked)
    except Failed as error:
        with portal.database.transaction() as session:
            fail_or_retry(portal, session.get_one(Run, run_id), error.failure, retry_as=State.CHECKING)
        return error.failure.reason != Reason.HUB_UNAVAILABLE
    portal.run_queued.send()
    return True


def _pin_late(portal: Portal, session: Session, run: Run, repo: Repo) -> None:
    entry = run.submission
    check_unclaimed(session, repo, entry.team_id)
    if earlier := _same_commit(session, entry, repo):
        _queue_unless_done(portal, earlier)
        fail(portal, run, Failure(reason=Reason.DUPLICATE, detail=f"See submission {earlier.id}."))
        return
    entry.repo_id, entry.commit = repo.repo_id, repo.commit
    clear_failure(run)
    run.state = State.QUEUED


def _same_commit(session: Session, entry: Submission, repo: Repo) -> Submission | None:
    same = select(Submission).filter_by(
        team_id=entry.team_id, task=entry.task, phase=entry.phase, commit=repo.commit
    )
    return session.scalar(same)


def _queue_unless_done(portal: Portal, entry: Submission) -> bool:
    if any(run.state != State.FAILED for run in entry.runs):
        return False
    entry.runs.append(Run(created_at=portal.now(), state=State.QUEUED, stage=Stage.CHECK))
    return True
