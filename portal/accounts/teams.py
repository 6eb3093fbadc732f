"""Teams. Everyone starts in one of their own, and is in exactly one."""

import re
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.errors import InputError, NotAllowed
from portal.accounts.actors import USER_NAME, Actor, new_team
from portal.accounts.registration import WhyRefused, require_registered, why_refused
from portal.context import Portal
from portal.store.tables import Invitation, Submission, Team, User

_LONGEST_NAME = 60


@dataclass(frozen=True)
class OwnTeam:
    id: int
    name: str
    members: list[str]
    invited: list[str]
    # The teams that have invited the user, by id.
    invitations: dict[int, str]
    has_entered: bool
    disqualified_for: str
    # What keeps the user from taking part.
    why_refused: WhyRefused


def own_team(portal: Portal, actor: Actor) -> OwnTeam:
    with portal.database.reading() as session:
        team = team_of(session, actor)
        inviting = session.scalars(select(Team).join(Invitation).where(Invitation.user_name == actor.name))
        return OwnTeam(
            team.id,
            team.name,
            [member.name for member in team.members],
            [invitation.user_name for invitation in team.invitations],
            {other.id: other.name for other in inviting},
            _has_entered(session, team),
            team.disqualified_for,
            why_refused(portal, session, actor),
        )


def team_of(session: Session, actor: Actor) -> Team:
    """Read afresh: the actor may have joined another team since their request began."""
    return session.get_one(Team, session.get_one(User, actor.require_user()).team_id)


def checked_name(name: str) -> str:
    name = " ".join(name.split())
    if not name or len(name) > _LONGEST_NAME or not name.isprintable():
        raise InputError(f"A name has 1 to {_LONGEST_NAME} characters, all of them visible.")
    return name


def rename_team(portal: Portal, actor: Actor, name: str) -> None:
    with portal.database.transaction() as session:
        team, name = team_of(session, actor), checked_name(name)
        if session.scalar(select(Team.id).where(Team.name == name, Team.id != team.id)):
            raise InputError(f"Another team is called {name}.")
        team.name = name
    portal.signals.results_changed.send()


def invite(portal: Portal, actor: Actor, user: str, *, withdraw: bool = False) -> None:
    with portal.database.transaction() as session:
        team, user = team_of(session, actor), user.strip().removeprefix("@").lower()
        team.invitations = [invitation for invitation in team.invitations if invitation.user_name != user]
        if withdraw:
            return
        require_registered(portal, session, actor)
        if not re.fullmatch(USER_NAME, user):
            raise InputError(f"{user[:100]!r} is not a Hub user name.")
        if user in (member.name.lower() for member in team.members):
            raise InputError(f"{user} is in your team already.")
        _require_room(portal, len(team.members) + len(team.invitations))
        session.flush()
        team.invitations.append(Invitation(user_name=user))


def answer_invitation(portal: Portal, actor: Actor, team: int, *, accept: bool) -> None:
    with portal.database.transaction() as session:
        user = session.get_one(User, actor.require_user())
        invitation = session.get(Invitation, (team, user.name))
        if not invitation:
            raise NotAllowed("That team has not invited you.")
        if accept:
            require_registered(portal, session, actor)
            _require_room(portal, len(invitation.team.members))
            _require_free(session, team_of(session, actor))
            move(session, user, invitation.team)
        session.delete(invitation)


def leave_team(portal: Portal, actor: Actor) -> None:
    with portal.database.transaction() as session:
        team = team_of(session, actor)
        _require_free(session, team)
        if len(team.members) > 1:
            move(session, session.get_one(User, actor.user_id), new_team(session, actor.name))


def move(session: Session, user: User, team: Team) -> None:
    session.add(team)
    old, user.team = user.team, team
    session.flush()
    if old and not old.members and not _has_entered(session, old):
        session.delete(old)


def _require_room(portal: Portal, taken: int) -> None:
    size = portal.challenge.config.registration.team_size
    if taken >= size:
        raise InputError(f"A team may have {size} members, open invitations included.")


def _require_free(session: Session, team: Team) -> None:
    # Or a team could spend its quota, part, and spend another.
    if _has_entered(session, team) or team.disqualified_for:
        raise InputError(f"{team.name} has already entered, so only the organizers can move its members.")


def _has_entered(session: Session, team: Team) -> bool:
    return session.scalar(select(Submission.id).where(Submission.team_id == team.id).limit(1)) is not None


def find_team(session: Session, team: int) -> Team:
    found = session.get(Team, team)
    if not found:
        raise NotAllowed("There is no such team.")
    return found
