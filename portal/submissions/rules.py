"""What a change of the rules must keep; announcements; and the queue's pause."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.folder import Challenge
from evaluator.challenge.split_files import split_path
from evaluator.errors import InputError, NotAllowed
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.accounts.registration import require_signed_text
from portal.context import Portal
from portal.store.tables import Announcement, PortalState, Submission
from portal.submissions.phases import NO_PHASE


@dataclass(frozen=True)
class Notices:
    announcement: str
    is_paused: bool


def require_kept_rules(challenge: Challenge, session: Session) -> None:
    """For the file and for Admin. A phase under a new name would lose its entries and bring a new quota."""
    require_signed_text(session, challenge.config.registration)
    names = {NO_PHASE, *(phase.name for phase in challenge.config.phases)}
    if lost := set(session.scalars(select(Submission.phase).distinct())) - names:
        raise InputError(
            f"The phase {min(lost)} has submissions, so it must keep its name. Keep it among the phases; "
            "others can follow it."
        )
    for place in (place for place in challenge.stored() if place.phase not in names):
        raise InputError(
            f"The phase {place.phase} has a split of its own, so it must keep its name. Keep it among the "
            f"phases, or remove {split_path(challenge.folder, place)}."
        )


def announce(portal: Portal, actor: Actor, text: str) -> None:
    with organizing(portal, actor, "announcement", text) as action:
        action.session.get_one(PortalState, 1).announcement = text.strip()
        if text.strip():
            action.session.add(Announcement(at=portal.now(), text=text.strip()))


def announcements(portal: Portal) -> Sequence[Announcement]:
    """The latest comes first."""
    with portal.database.reading() as session:
        return session.scalars(select(Announcement).order_by(Announcement.id.desc())).all()


def remove_announcement(portal: Portal, actor: Actor, number: int) -> None:
    with organizing(portal, actor, "announcement removed") as action:
        if not (found := action.session.get(Announcement, number)):
            raise NotAllowed("There is no such announcement.")
        state, action.detail = action.session.get_one(PortalState, 1), found.text
        state.announcement = "" if state.announcement == found.text else state.announcement
        action.session.delete(found)


def pause(portal: Portal, actor: Actor, *, is_paused: bool) -> None:
    """No further run starts. Submissions are still accepted, so that a pause costs nobody a deadline."""
    with organizing(portal, actor, "queue paused" if is_paused else "queue resumed") as action:
        action.session.get_one(PortalState, 1).is_paused = is_paused
    portal.signals.run_queued.send()


def notices(portal: Portal) -> Notices:
    with portal.database.reading() as session:
        state = session.get_one(PortalState, 1)
        return Notices(state.announcement, state.is_paused)
