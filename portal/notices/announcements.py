"""What organizers tell everyone, and the banner that shows the latest."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select

from evaluator.errors import NotAllowed
from portal.accounts.actors import Actor
from portal.accounts.audit import changed, organizing
from portal.context import Portal
from portal.store.tables import Announcement, PortalState


@dataclass(frozen=True)
class Banner:
    announcement: str
    is_paused: bool


def announce(portal: Portal, actor: Actor, text: str) -> None:
    with organizing(portal, actor, "announcement") as action:
        state = action.session.get_one(PortalState, 1)
        action.detail = changed("announcement", state.announcement, text.strip())
        state.announcement = text.strip()
        if text.strip():
            action.session.add(Announcement(at=portal.now(), text=text.strip()))


def announcements(portal: Portal) -> Sequence[Announcement]:
    """The latest comes first."""
    with portal.database.reading() as session:
        return session.scalars(select(Announcement).order_by(Announcement.id.desc())).all()


def remove_announcement(portal: Portal, actor: Actor, number: int) -> None:
    with organizing(portal, actor, "announcement removed") as action:
        found = action.session.get(Announcement, number)
        if not found:
            raise NotAllowed("There is no such announcement.")
        state, action.detail = action.session.get_one(PortalState, 1), found.text
        state.announcement = "" if state.announcement == found.text else state.announcement
        action.session.delete(found)


def banner(portal: Portal) -> Banner:
    with portal.database.reading() as session:
        state = session.get_one(PortalState, 1)
        return Banner(state.announcement, state.is_paused)
