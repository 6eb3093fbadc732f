"""Notices of what a person has done. No table says who did it, so they are stored with the change.

Notices are also sent outside the portal. So no text holds a score, or anything typed but a Hub name.
"""

from sqlalchemy import select
from sqlalchemy.orm import Session

from portal.accounts.actors import Actor
from portal.context import Portal
from portal.store.tables import Delivery, Destination, Notice, User

_ANY_CHANGE = "change"


def notify(portal: Portal, session: Session, user: int, text: str, *, event: str = _ANY_CHANGE) -> None:
    notice = Notice(event=event, user_id=user, at=portal.now(), text=text)
    session.add(notice)
    session.flush()
    confirmed = session.scalars(select(Destination.id).filter_by(user_id=user, code="")).all()
    for destination in confirmed:
        session.add(Delivery(notice_id=notice.id, destination_id=destination, not_before=portal.now()))


def notify_team(
    portal: Portal, session: Session, actor: Actor, team: int, deed: str, *, but: int | None = None
) -> None:
    """Tells the team's other members what the actor has done, such as "withdrawn submission 3"."""
    is_from_outside = actor.is_organizer and actor.team_id != team
    text = f"The organizers have {deed}." if is_from_outside else f"{actor.name} has {deed}."
    for member in session.scalars(select(User.id).filter_by(team_id=team)).all():
        if member not in (actor.user_id, but):
            notify(portal, session, member, text)
