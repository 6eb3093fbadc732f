"""Whether a repo may be submitted, and as which entrant."""

from collections.abc import Sequence
from dataclasses import asdict

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.errors import Failed, InputError, Reason
from evaluator.hub_models import describe_if_open
from evaluator.items import Split
from evaluator.repos import Repo
from portal.accounts.actors import Actor
from portal.accounts.teams import is_teams_repo
from portal.context import Portal
from portal.entrants import hub_entrants
from portal.entrants.base import Examined, HubEntrant
from portal.store.tables import Run, State, Submission, Team
from portal.submissions.phases import is_scored_on


def task_for_repos(portal: Portal, number: int) -> Task:
    task = portal.task(number)
    if not hub_entrants(task):
        raise InputError(f"Task {number} takes only a {task.accepts[0]} as its submission.")
    return task


def entrants_for(task: Task, source: str) -> list[HubEntrant]:
    """Those that a repo is tried as. With a `source`, only that one."""
    entrants = [entrant for entrant in hub_entrants(task) if source in ("", entrant.source)]
    if not entrants:
        raise InputError(
            f"Task {task.number} takes no {source or 'repo'}, only a {' or a '.join(task.accepts)}."
        )
    return entrants


def may_submit(portal: Portal, actor: Actor, repo_id: str) -> bool:
    with portal.database.reading() as session:
        return is_teams_repo(session, actor, repo_id)


def check_repo(
    portal: Portal,
    actor: Actor,
    task: Task,
    entrants: Sequence[HubEntrant],
    repo_id: str,
    revision: str | None,
    *,
    is_baseline: bool = False,
) -> tuple[HubEntrant, Examined]:
    """The first of the entrants that the repo passes as."""
    # Before the Hub is asked, or its answer would tell a stranger what the organizers' token can see.
    repo = (
        portal.hub.describe(repo_id, revision) if is_baseline or may_submit(portal, actor, repo_id) else None
    )
    # A repo that has been moved answers to its old name too.
    if repo is None or not (is_baseline or may_submit(portal, actor, repo.repo_id)):
        entrants = [entrant for entrant in entrants if entrant.is_model]
        if not entrants or not portal.challenge.config.takes_anyones_models:
            raise _not_owner(actor, repo.repo_id if repo else repo_id)
        repo = _public_model(portal, repo_id, revision)
    refusals = []
    for entrant in entrants:
        try:
            entrant.check(repo, task)
        except Failed as refusal:
            if entrant.is_meant(repo):
                raise
            refusals.append(refusal.failure)
        else:
            return entrant, entrant.examine(portal, repo, task)
    raise Failed(refusals[0].reason, " ".join(refusal.detail for refusal in refusals))


def pin(submission: Submission, examined: Examined) -> None:
    submission.repo_id, submission.commit = examined.repo.repo_id, examined.identity
    submission.model, submission.settings = asdict(examined.model), examined.settings


def check_unclaimed(
    portal: Portal, session: Session, entrant: HubEntrant, examined: Examined, submission: Submission
) -> None:
    """A repo with a script counts for one team. A model is run once, whoever enters it."""
    repo_id = examined.repo.repo_id
    others = select(Submission.id).where(
        Submission.source == entrant.source, Submission.team_id != submission.team_id
    )
    if not entrant.is_model:
        if session.scalar(
            others.where(Submission.repo_id == repo_id, Submission.commit.is_not(None)).limit(1)
        ):
            raise Failed(
                Reason.REPO_TAKEN,
                f"{repo_id} can count for one team only, and another has submitted it. Use a new repo.",
            )
        return
    public = portal.challenge.split_in(submission.task, Split.PUBLIC, submission.phase)
    standing = others.join(Team).where(
        Submission.commit == examined.identity,
        is_scored_on(portal.challenge, public),
        ~Submission.is_withdrawn | Submission.is_barred,
        Team.disqualified_for == "",
        Submission.runs.any(Run.state != State.FAILED),
    )
    if earlier := session.scalar(standing.limit(1)):
        raise Failed(
            Reason.DUPLICATE, f"{repo_id} at this commit is submission {earlier}, and is run only once."
        )


def _public_model(portal: Portal, repo_id: str, revision: str | None) -> Repo:
    repo = describe_if_open(portal.hub, repo_id, revision, portal.challenge.config)
    if repo is None:
        named = f"{repo_id} at {revision}" if revision else repo_id
        raise Failed(
            Reason.REPO_NOT_FOUND,
            f"{named} is not a public model. Check the spelling. A gated one can be entered by its owners, "
            "or by anyone once the organizers have accepted its terms and shared it.",
        )
    return repo


def _not_owner(actor: Actor, repo_id: str) -> Failed:
    return Failed(
        Reason.NOT_OWNER,
        f"You are signed in as {actor.name}, and {repo_id} belongs to {repo_id.partition('/')[0]}. "
        "A person's repo is accepted once they are in your team. "
        "For an organization's repo you need its write or admin role; sign in again and share that "
        "organization when the Hub asks.",
    )
