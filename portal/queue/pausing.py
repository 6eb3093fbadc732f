"""The queue's pause."""

from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.store.tables import PortalState


def pause(portal: Portal, actor: Actor, *, is_paused: bool) -> None:
    """No further run starts. Submissions are still accepted, so that a pause costs nobody a deadline."""
    with organizing(portal, actor, "queue paused" if is_paused else "queue resumed") as action:
        action.session.get_one(PortalState, 1).is_paused = is_paused
    portal.signals.run_queued.send()
