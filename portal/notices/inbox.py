"""Notices as their reader finds them in the portal."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, func, select

from portal.accounts.actors import Actor
from portal.context import Portal
from portal.store.tables import Notice, User

_MOST_LISTED = 100


@dataclass(frozen=True)
class NoticeView:
    id: int
    at: datetime
    text: str
    is_new: bool


def own_notices(portal: Portal, actor: Actor) -> list[NoticeView]:
    """The latest comes first."""
    with portal.database.reading() as session:
        seen = session.get_one(User, actor.require_user()).last_notice_seen
        found = session.scalars(
            select(Notice).where(_is_for(actor)).order_by(Notice.id.desc()).limit(_MOST_LISTED)
        )
        return [NoticeView(notice.id, notice.at, notice.text, notice.id > seen) for notice in found]


def unread_count(portal: Portal, actor: Actor) -> int:
    if actor.user_id is None:
        return 0
    seen = select(User.last_notice_seen).filter_by(id=actor.user_id).scalar_subquery()
    with portal.database.reading() as session:
        return session.execute(select(func.count()).where(_is_for(actor), Notice.id > seen)).scalar_one()


def mark_read(portal: Portal, actor: Actor, up_to: int) -> None:
    with portal.database.transaction() as session:
        last = session.scalar(select(func.max(Notice.id))) or 0
        session.get_one(User, actor.require_user()).last_notice_seen = min(up_to, last)


def _is_for(actor: Actor) -> ColumnElement[bool]:
    own = Notice.user_id == actor.user_id
    return own | Notice.user_id.is_(None) if actor.is_organizer else own
