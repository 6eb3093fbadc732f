"""Keys, with which the command line and notebooks act for a user."""

import hashlib
import secrets
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from sqlalchemy import ColumnElement, func, select

from evaluator.errors import InputError, NotAllowed
from portal.accounts.actors import Actor, actor_of
from portal.accounts.audit import add_line
from portal.context import Portal
from portal.store.tables import Key, User

KEY_PREFIX = "mvq_"
Role = Literal["participant", "organizer", "runner"]
_MOST_KEYS_A_USER = 20


@dataclass(frozen=True)
class KeyView:
    id: int
    label: str
    role: str
    created_at: datetime


def create_key(portal: Portal, actor: Actor, *, label: str, role: Role = "participant") -> str:
    """The key is returned once, and only its hash is kept."""
    user = actor.require_user()
    if actor.by_key:
        raise NotAllowed("A key cannot make keys. Sign in on the portal's page.")
    if role != "participant":
        actor.require_organizer()
    secret = KEY_PREFIX + secrets.token_urlsafe(32)
    with portal.database.transaction() as session:
        if session.execute(select(func.count()).where(Key.user_id == user)).scalar_one() >= _MOST_KEYS_A_USER:
            raise InputError(f"You have {_MOST_KEYS_A_USER} keys. Revoke one first.")
        if role != "participant":
            add_line(portal, session, actor, "key made", f"{role}: {label}")
        session.add(
            Key(user_id=user, digest=_digest(secret), label=label, role=role, created_at=portal.now())
        )
    return secret


def own_keys(portal: Portal, actor: Actor) -> list[KeyView]:
    with portal.database.reading() as session:
        keys = session.scalars(select(Key).where(_is_managed_by(actor)).order_by(Key.id))
        return [KeyView(key.id, key.label, key.role, key.created_at) for key in keys]


def revoke_key(portal: Portal, actor: Actor, key: int) -> None:
    with portal.database.transaction() as session:
        found = session.scalar(select(Key).where(Key.id == key, _is_managed_by(actor)))
        if not found:
            raise NotAllowed("You have no such key.")
        if found.role != "participant":
            add_line(portal, session, actor, "key revoked", f"{found.role}: {found.label}")
        session.delete(found)


def actor_by_key(portal: Portal, secret: str) -> Actor:
    with portal.database.reading() as session:
        key = session.scalar(select(Key).where(Key.digest == _digest(secret)))
        if not key:
            raise NotAllowed("This key is not known here, or has been revoked. Make one on the Submit tab.")
        actor = actor_of(portal, session.get_one(User, key.user_id))
    if key.role == "runner":
        return Actor(name=key.label, by_key=True, is_runner=actor.is_organizer)
    # Keys end up in shared notebooks, so an organizer's has their rights only if they asked for that.
    return replace(actor, by_key=True, is_organizer=actor.is_organizer and key.role == "organizer")


def _is_managed_by(actor: Actor) -> ColumnElement[bool]:
    """Any organizer can revoke a runner's key."""
    is_own = Key.user_id == actor.require_user()
    return is_own | (Key.role == "runner") if actor.is_organizer else is_own


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
