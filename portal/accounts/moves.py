"""An organizer moves someone into a team, or out of it."""

from sqlalchemy import func, select

from evaluator.errors import InputError
from portal.accounts.actors import Actor, new_team
from portal.accounts.audit import organizing
from portal.accounts.memberships import Move, record_move
from portal.accounts.notifying import notify_team
from portal.accounts.teams import find_team, move
from portal.context import Portal
from portal.store.tables import User


def move_member(portal: Portal, actor: Actor, team: int, *, user: str, joins: bool) -> None:
    """Into the team, or out of it into one of their own. Submissions stay with their team."""
    with organizing(portal, actor, "member added" if joins else "member removed") as action:
        session, found = action.session, find_team(action.session, team)
        named = session.scalars(select(User).where(func.lower(User.name) == user.strip().lower())).all()
        if len(named) != 1 or found.is_baseline or (named[0].team_id == team) == joins:
            where = "another team" if joins else found.name
            raise InputError(f"{user[:100]!r} is not a user who has signed in and is in {where}.")
        action.detail = f"{found.name}: {named[0].name}"
        member = named[0]
        new = found if joins else new_team(session, member.name)
        if member.team_id:
            deed = f"removed {member.name} from your team"
            notify_team(portal, session, actor, member.team_id, deed, but=member.id)
        move(session, member, new)
        notify_team(portal, session, actor, new.id, f"added {member.name} to your team", but=member.id)
        text = "The organizers have moved you to another team. See the Team tab."
        record_move(portal, session, member.id, Move.PLACED, new.id, text)
