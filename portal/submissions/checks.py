"""Whether a repo may be submitted, and as which entrant."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.errors import Failed, InputError, Reason
from evaluator.repos import Repo
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.entrants import hub_entrants
from portal.entrants.base import HubEntrant
from portal.store.tables import Submission


def task_for_repos(portal: Portal, number: int) -> Task:
    task = portal.task(number)
    if not hub_entrants(task):
        raise InputError(f"Task {number} takes only a {task.accepts[0]} as its submission.")
    return task


def check_repo(
    portal: Portal, actor: Actor, task: Task, repo_id: str, revision: str | None, *, is_baseline: bool = False
) -> tuple[HubEntrant, Repo]:
    """The first of the task's entrants that the repo passes as. If there is none, the first one says why."""
    # Before the Hub is asked, or its answer would tell a stranger what the organizers' token can see.
    if not is_baseline:
        _check_owner(actor, repo_id)
    repo = portal.hub.describe(repo_id, revision)
    # A repo that has been moved answers to its old name too.
    if not is_baseline:
        _check_owner(actor, repo.repo_id)
    refusals = []
    for entrant in hub_entrants(task):
        try:
            entrant.check(repo, task)
        except Failed as refusal:
            refusals.append(refusal)
        else:
            return entrant, repo
    raise refusals[0] if refusals else Failed(Reason.PLATFORM_ERROR, "The task no longer takes repos.")


def check_unclaimed(session: Session, repo: Repo, team_id: int) -> None:
    others = select(Submission.id).where(
        Submission.repo_id == repo.repo_id, Submission.commit.is_not(None), Submission.team_id != team_id
    )
    if session.scalar(others.limit(1)):
        raise Failed(
            Reason.REPO_TAKEN, f"{repo.repo_id} can count for one team only. Use a repo of your own."
        )


def _check_owner(actor: Actor, repo_id: str) -> None:
    if not actor.may_write_to(repo_id):
        raise Failed(
            Reason.NOT_OWNER,
            f"You are signed in as {actor.name}, and {repo_id} belongs to {repo_id.partition('/')[0]}. "
            "For an organization's repo you need its write or admin role; sign in again and share that "
            "organization when the Hub asks.",
        )
