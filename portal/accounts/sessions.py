"""What a sign-in cookie holds. Only its end is stored, so signing in waits for no storage."""

import secrets
from collections.abc import Mapping
from datetime import datetime, timedelta

from sqlalchemy import delete

from portal.accounts.actors import VISITOR, Actor, find_actor
from portal.context import Portal, utc_now
from portal.store.tables import EndedSession

LIFETIME = timedelta(days=7)


def new_session(portal: Portal, sub: str) -> dict[str, str]:
    return {"sub": sub, "id": secrets.token_hex(16), "expires_at": (_now(portal) + LIFETIME).isoformat()}


def actor_by_session(portal: Portal, cookie: Mapping[str, str]) -> Actor:
    if "id" not in cookie or datetime.fromisoformat(cookie["expires_at"]) <= _now(portal):
        return VISITOR
    with portal.database.reading() as session:
        has_ended = session.get(EndedSession, cookie["id"]) is not None
    return VISITOR if has_ended else find_actor(portal, cookie["sub"])


def end_session(portal: Portal, cookie: Mapping[str, str]) -> None:
    if "id" in cookie:
        with portal.database.transaction() as session:
            session.execute(delete(EndedSession).where(EndedSession.expires_at <= _now(portal)))
            session.merge(
                EndedSession(id=cookie["id"], expires_at=datetime.fromisoformat(cookie["expires_at"]))
            )


def _now(portal: Portal) -> datetime:
    """Moving a practice's clock signs nobody out."""
    return utc_now() if portal.mode.is_practice else portal.now()
