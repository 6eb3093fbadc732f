"""Whether a repo may be submitted."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.errors import Failed, Reason
from evaluator.kinds import script_name
from evaluator.limits import MB
from evaluator.repos import Repo, check_submittable
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.store.tables import Submission


def check_repo(
    portal: Portal, actor: Actor, task: Task, repo_id: str, revision: str | None, *, is_baseline: bool = False
) -> Repo:
    # Before the Hub is asked, or its answer would tell a stranger what the organizers' token can see.
    if not is_baseline:
        _check_owner(actor, repo_id)
    repo = portal.hub.describe(repo_id, revision)
    # A repo that has been moved answers to its old name too.
    if not is_baseline:
        _check_owner(actor, repo.repo_id)
    check_submittable(
        repo, script=script_name(task.number), most_bytes=task.limits.repo_mb * MB, instead=task.answers_file
    )
    return repo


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
