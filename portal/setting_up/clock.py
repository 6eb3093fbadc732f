"""The clock of a practice, in which an organizer tries the whole challenge out."""

from datetime import timedelta

from sqlalchemy import select

from evaluator.challenge.rules import in_utc
from evaluator.errors import InputError, NotAllowed
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.store.tables import Team
from portal.submissions.phases import Milestone, next_milestone, phases_of


def skip_ahead(portal: Portal, actor: Actor) -> str:
    """To just after the next opening or deadline, a team's own included. Returns what has happened."""
    with organizing(portal, actor, "clock moved") as action:
        if portal.mode.clock is None:
            raise NotAllowed("The clock can be moved only in a practice.")
        coming = coming_for_anyone(portal)
        if not coming:
            raise InputError("Nothing is still to open or close. Set a deadline under Admin, Rules.")
        portal.mode.clock.skipped += coming.at - portal.now() + timedelta(seconds=1)
        action.detail = f"It is now {in_utc(portal.now())}, when {coming.name} {coming.verb}."
    return action.detail


def coming_for_anyone(portal: Portal) -> Milestone | None:
    with portal.database.reading() as session:
        teams = [None, *session.scalars(select(Team).where(Team.deadlines != {}))]
        return next_milestone(portal, [phase for team in teams for phase in phases_of(portal, team)])
