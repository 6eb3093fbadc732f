"""The order in which waiting runs are served."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from portal.store.tables import Run, State, Submission, Team


@dataclass(frozen=True)
class Waiting:
    run: int
    team: int
    repo_id: str
    not_before: datetime | None


def waiting_in_turn(session: Session, *conditions: ColumnElement[bool]) -> list[Waiting]:
    """Teams take turns, the one served longest ago first, so ten runs of one team hold nobody up."""
    query = (
        select(Run.id, Team.id, Submission.repo_id, Run.not_before)
        .select_from(Run)
        .join(Submission)
        .join(Team)
        .where(Run.state == State.QUEUED, *conditions)
        .order_by(Team.last_served_at.nulls_first(), Run.id)
    )
    ahead: Counter[int] = Counter()
    turns = []
    for run, team, repo_id, not_before in session.execute(query):
        turns.append((ahead[team], Waiting(run, team, str(repo_id), not_before)))
        ahead[team] += 1
    return [waiting for _, waiting in sorted(turns, key=lambda turn: turn[0])]
