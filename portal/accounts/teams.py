"""Teams. Everyone starts in one of their own, and is in exactly one."""

import re
from dataclasses import dataclass, replace

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from evaluator.errors import InputError, NotAllowed
from portal.accounts.actors import USER_NAME, Actor, new_team
from portal.accounts.memberships import Move, is_carried_by, joining_order, record_move
from portal.accounts.notifying import notify_team
from portal.accounts.registration import WhyRefused, require_registered, why_refused
from portal.context import Portal
from portal.store.tables import Invitation, Run, Submission, Team, User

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
    # The members whom the user may remove.
    removable: list[str]


def own_team(portal: Portal, actor: Actor) -> OwnTeam:
    with portal.database.reading() as session:
        team = team_of(session, actor)
        inviting = session.scalars(select(Team).join(Invitation).where(Invitation.user_name == actor.name))
        user = session.get_one(User, actor.user_id)
        return OwnTeam(
            id=team.id,
            name=team.name,
            members=[member.name for member in team.members],
            invited=[invitation.user_name for invitation in team.invitations],
            invitations={other.id: other.name for other in inviting},
            has_entered=_has_entered(session, team),
            disqualified_for=team.disqualified_for,
            why_refused=why_refused(portal, session, actor),
            removable=[
                member.name for member in team.members if not _why_not_removable(session, user, member)
            ],
        )


def team_of(session: Session, actor: Actor) -> Team:
    """Read afresh: the actor may have joined another team since their request began."""
    return session.get_one(Team, session.get_one(User, actor.require_user()).team_id)


def is_teams_repo(session: Session, actor: Actor, repo_id: str) -> bool:
    """Whether it is the actor's or a teammate's. A teammate's organizations hold other people's work too."""
    if actor.may_write_to(repo_id):
        return True
    return teammate_owning(session, actor, repo_id) is not None


def teammate_owning(session: Session, actor: Actor, repo_id: str) -> User | None:
    """Names change hands, so one that two accounts have signed in with counts for neither."""
    owners = session.scalars(
        select(User).where(func.lower(User.name) == repo_id.partition("/")[0].lower())
    ).all()
    return owners[0] if len(owners) == 1 and owners[0].team_id == actor.team_id else None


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
        if team.name != name:
            notify_team(portal, session, actor, team.id, "renamed your team")
        team.name = name
    portal.signals.results_changed.send()


def invite(portal: Portal, actor: Actor, user: str, *, withdraw: bool = False) -> None:
    with portal.database.transaction() as session:
        team, user = team_of(session, actor), user.strip().removeprefix("@").lower()
        was_invited = any(invitation.user_name == user for invitation in team.invitations)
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
        if not was_invited:
            notify_team(portal, session, actor, team.id, f"invited {user} to your team")


def answer_invitation(portal: Portal, actor: Actor, team: int, *, accept: bool) -> None:
    with portal.database.transaction() as session:
        user = session.get_one(User, actor.require_user())
        invitation = session.get(Invitation, (team, user.name))
        if not invitation:
            raise NotAllowed("That team has not invited you.")
        inviting = invitation.team
        session.delete(invitation)
        answer = "accepted" if accept else "declined"
        # Not as an organizer, even if they are one.
        invitee = replace(actor, is_organizer=False)
        notify_team(portal, session, invitee, team, f"{answer} your team's invitation")
        if not accept or user.team_id == team:
            return
        require_registered(portal, session, actor)
        _require_room(portal, len(inviting.members))
        _leave(portal, session, actor, user, inviting)
        # After leaving, so that the team just left counts too. A refusal undoes the whole transaction.
        _require_no_other_runs(session, user, inviting)
        record_move(portal, session, user.id, Move.JOINED, team, "You have joined a team.")


def leave_team(portal: Portal, actor: Actor) -> None:
    """For a team of one's own. Submissions, with their logs, stay with the team that made them."""
    with portal.database.transaction() as session:
        team = team_of(session, actor)
        if len(team.members) > 1:
            _leave(
                portal, session, actor, session.get_one(User, actor.user_id), new_team(session, actor.name)
            )
        elif why := _why_bound(session, team):
            raise InputError(why)


def remove_member(portal: Portal, actor: Actor, name: str) -> None:
    with portal.database.transaction() as session:
        team, name = team_of(session, actor), name.strip().removeprefix("@")
        member = next((member for member in team.members if member.name.lower() == name.lower()), None)
        if member is None:
            raise InputError(f"{name[:100]!r} is not in your team.")
        if why := _why_not_removable(session, session.get_one(User, actor.user_id), member):
            raise InputError(why)
        move(session, member, new_team(session, member.name))
        text = f"{actor.name} has removed you from the team. You are now in one of your own."
        record_move(portal, session, member.id, Move.LEFT, team.id, text)
        notify_team(portal, session, actor, team.id, f"removed {member.name} from your team")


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


def _leave(portal: Portal, session: Session, actor: Actor, user: User, new: Team) -> None:
    old = team_of(session, actor)
    if why := _why_bound(session, old):
        raise InputError(why)
    if len(old.members) > 1:
        notify_team(portal, session, actor, old.id, "left your team")
        record_move(portal, session, user.id, Move.LEFT, old.id, "You have left your team.")
    move(session, user, new)


def _why_bound(session: Session, team: Team) -> str:
    """Why no member can leave the team, or nothing."""
    if team.disqualified_for:
        return f"{team.name} is disqualified, so only the organizers can move its members."
    if len(team.members) == 1 and _has_entered(session, team):
        return f"{team.name} has already entered, so only the organizers can move its only member."
    return ""


def _why_not_removable(session: Session, remover: User, member: User) -> str:
    """No newcomer may take a team over, with its submissions and logs, by removing the others."""
    if member is remover:
        return "You cannot remove yourself. Leave the team instead."
    if joining_order(session, member) <= joining_order(session, remover):
        return f"{member.name} did not join after you, so only the organizers can remove them."
    is_theirs = (Submission.user_id == member.id) | Submission.repo_id.istartswith(
        f"{member.name}/", autoescape=True
    )
    if session.scalar(select(Submission.id).where(Submission.team_id == member.team_id, is_theirs).limit(1)):
        return f"The team has submitted {member.name}'s work, so only the organizers can remove them."
    return _why_bound(session, session.get_one(Team, member.team_id))


def _require_no_other_runs(session: Session, user: User, joining: Team) -> None:
    """Or the team that is joined would lose those runs from its quota, and gain what they have taught."""
    runs = select(Run.id).join(Submission).where(Submission.team_id != joining.id)
    if session.scalar(runs.where(is_carried_by(session, [user.id])).limit(1)):
        raise InputError(
            "Another team has submitted while you were in it, so only the organizers can move you here."
        )


def _has_entered(session: Session, team: Team) -> bool:
    return session.scalar(select(Submission.id).where(Submission.team_id == team.id).limit(1)) is not None


def find_team(session: Session, team: int) -> Team:
    found = session.get(Team, team)
    if not found:
        raise NotAllowed("There is no such team.")
    return found
