"""The order in which waiting runs are served."""

from collections import Counter
from dataclasses import dataclass

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from portal.store.tables import Run, Submission, Team


@dataclass(frozen=True)
class Waiting:
    run: int
    team: int
    task: int
    repo_id: str


def in_turn(session: Session, *conditions: ColumnElement[bool]) -> list[Waiting]:
    """The runs that meet the conditions. Teams take turns, the one that was served longest ago first.

    Each step that is handed out is a turn, so neither ten runs nor eighty shards of one team hold anyone up.
    """
    query = (
        select(Run.id, Team.id, Submission.task, Submission.repo_id)
        .select_from(Run)
        .join(Submission)
        .join(Team)
        .where(*conditions)
        .order_by(Team.last_served_at.nulls_first(), Run.id)
    )
    runs_of_team: Counter[int] = Counter()
    turn_of: dict[Waiting, int] = {}
    for run, team, task, repo_id in session.execute(query):
        turn_of[Waiting(run, team, task, str(repo_id))] = runs_of_team[team]
        runs_of_team[team] += 1
    return sorted(turn_of, key=turn_of.__getitem__)
