"""When people have joined and left teams. The notice that they get of each move is its record.

Runs that a team makes count for all who are then its members, and go on counting for one who leaves.
Otherwise a team could spend its quota, part, and spend another.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sqlalchemy import ColumnElement, false, or_, select
from sqlalchemy.orm import Session

from portal.accounts.notifying import notify
from portal.context import Portal
from portal.store.tables import Notice, Run, Submission, User

_EVENT = "membership"


class Move(StrEnum):
    JOINED = "joined"
    LEFT = "left"
    # By the organizers, which lets the person start afresh.
    PLACED = "placed"


@dataclass(frozen=True)
class PastMembership:
    team: int
    # None for a member from the team's start.
    joined_at: datetime | None
    left_at: datetime


def record_move(portal: Portal, session: Session, user: int, move: Move, team: int, text: str) -> None:
    notify(portal, session, user, text, event=f"{_EVENT} {move} {team}")


def past_memberships(session: Session, user: int) -> list[PastMembership]:
    """Since the organizers last placed the user in a team."""
    memberships: list[PastMembership] = []
    joined_at: dict[int, datetime] = {}
    for notice in _moves(session, user):
        _, move, number = notice.event.split()
        team = int(number)
        if move == Move.PLACED:
            memberships.clear()
        if move == Move.LEFT:
            memberships.append(PastMembership(team, joined_at.pop(team, None), notice.at))
        else:
            joined_at[team] = notice.at
    return memberships


def joining_order(session: Session, member: User) -> int:
    """Of two members of a team, the one who joined later has the higher number. A founder has 0."""
    moves = _moves(session, member.id)
    arrivals = [f"{_EVENT} {move} {member.team_id}" for move in (Move.JOINED, Move.PLACED)]
    return moves[-1].id if moves and moves[-1].event in arrivals else 0


def is_carried_by(session: Session, users: Iterable[int]) -> ColumnElement[bool]:
    """For a query of runs and their submissions: those made in a team that one of the users has left."""
    conditions = []
    for user in users:
        for membership in past_memberships(session, user):
            during = (Submission.team_id == membership.team) & (Run.created_at <= membership.left_at)
            if membership.joined_at:
                during &= Run.created_at >= membership.joined_at
            conditions.append(during)
    return or_(false(), *conditions)


def is_entrant(session: Session, user: User) -> bool:
    """Whether the user is, or has been, in a team that had submitted."""
    of_own_teams = [Submission.team_id == user.team_id]
    for membership in past_memberships(session, user.id):
        of_own_teams.append(
            (Submission.team_id == membership.team) & (Submission.accepted_at <= membership.left_at)
        )
    return session.scalar(select(Submission.id).where(or_(*of_own_teams)).limit(1)) is not None


def _moves(session: Session, user: int) -> list[Notice]:
    """The earliest comes first."""
    moves = select(Notice).where(Notice.user_id == user, Notice.event.startswith(f"{_EVENT} "))
    return list(session.scalars(moves.order_by(Notice.id)))
