"""Uploads of the old client. They prove no identity, so they do nothing until their user confirms them."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import delete, func, select

from evaluator.errors import InputError, NotAllowed
from evaluator.repos import parse_repo
from portal.accounts.actors import Actor
from portal.api_types import Receipt
from portal.context import Portal
from portal.store.tables import Draft
from portal.submissions.checks import task_for_repos
from portal.submissions.intake import submit_repo

DRAFT_DAYS = 7
_MOST_A_USER = 10
_MOST_IN_ALL = 2000


@dataclass(frozen=True)
class DraftView:
    id: int
    task: int
    repo_id: str
    created_at: datetime


def add_draft(portal: Portal, *, file_name: str, repo: str) -> str:
    """Returns the user whom the file names."""
    named = re.fullmatch(r"([\w.-]{1,96})-_-_-\d+-_-_-task(\d{1,4})\.json", file_name, re.ASCII)
    if not named:
        raise InputError("The file must be named <user>-_-_-<time>-_-_-task<N>.json.")
    user, task, repo_id = named[1], task_for_repos(portal, int(named[2])).number, parse_repo(repo)[0]
    with portal.database.transaction() as session:
        session.execute(delete(Draft).where(Draft.created_at <= _oldest(portal)))
        session.execute(delete(Draft).filter_by(user_name=user, task=task, repo_id=repo_id))
        count = select(func.count(Draft.id))
        own, everyone = (
            session.execute(q).scalar_one() for q in (count.where(Draft.user_name == user), count)
        )
        if own >= _MOST_A_USER or everyone >= _MOST_IN_ALL:
            raise InputError("Too many drafts are waiting. Sign in on the portal and submit there.")
        session.add(Draft(user_name=user, task=task, repo_id=repo_id, created_at=portal.now()))
    return user


def own_drafts(portal: Portal, actor: Actor) -> list[DraftView]:
    actor.require_user()
    own = select(Draft).where(Draft.user_name == actor.name, Draft.created_at > _oldest(portal))
    with portal.database.reading() as session:
        return [
            DraftView(draft.id, draft.task, draft.repo_id, draft.created_at) for draft in session.scalars(own)
        ]


def confirm_draft(portal: Portal, actor: Actor, draft: int, *, again: bool = False) -> Receipt:
    """A new submission, which arrives now. A refused one keeps its draft."""
    found = _own(portal, actor, draft)
    receipt = submit_repo(portal, actor, task=found.task, repo=found.repo_id, again=again)
    _delete(portal, draft)
    return receipt


def discard_draft(portal: Portal, actor: Actor, draft: int) -> None:
    _delete(portal, _own(portal, actor, draft).id)


def _own(portal: Portal, actor: Actor, draft: int) -> DraftView:
    for found in own_drafts(portal, actor):
        if found.id == draft:
            return found
    raise NotAllowed("You have no such draft. It may have expired.")


def _delete(portal: Portal, draft: int) -> None:
    with portal.database.transaction() as session:
        session.execute(delete(Draft).where(Draft.id == draft))


def _oldest(portal: Portal) -> datetime:
    return portal.now() - timedelta(days=DRAFT_DAYS)
