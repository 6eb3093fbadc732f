"""Which of a team's submissions count."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.items import Split
from portal.context import Portal
from portal.store.tables import Run, Score, Submission, Team
from portal.submissions.admission import NO_PHASE
from portal.submissions.phases import counting_phases

# A script can choose its score, so every digit shown could carry hidden data out.
DECIMALS = 4
IS_STANDING = ~Submission.is_withdrawn & (Team.disqualified_for == "")


class Entry(NamedTuple):
    """A submission with its public score."""

    submission: int
    team: int
    run: int
    phase: str
    is_final: bool
    value: float
    is_current: bool


def best_runs(portal: Portal, session: Session, task: Task) -> list[Run]:
    """The run behind each team's best public score."""
    best: dict[int, int] = {}
    for entry in _best_first(task, public_entries(portal, session, task)):
        if entry.is_current:
            best.setdefault(entry.team, entry.run)
    return [session.get_one(Run, run) for run in best.values()]


def final_entries(portal: Portal, session: Session, task: Task, team: int | None = None) -> list[int]:
    return choose_finals(portal, task, public_entries(portal, session, task, team))


def choose_finals(portal: Portal, task: Task, entries: Sequence[Entry]) -> list[int]:
    """Each team's own choice, or else its best public entry."""
    phases = {*counting_phases(portal), NO_PHASE}
    by_team: dict[int, list[Entry]] = {}
    for entry in _best_first(task, entries):
        if entry.phase in phases:
            by_team.setdefault(entry.team, []).append(entry)
    return [
        entry.submission
        for own in by_team.values()
        for entry in [one for one in own if one.is_final][: task.final_entries] or own[:1]
    ]


def public_entries(portal: Portal, session: Session, task: Task, team: int | None = None) -> list[Entry]:
    """In the order of arrival."""
    is_current = Score.references_checksum == portal.challenge.checksum(task.number, Split.PUBLIC)
    query = (
        select(
            Submission.id,
            Team.id,
            Score.run_id,
            Submission.phase,
            Submission.is_final,
            Score.value,
            is_current,
        )
        .select_from(Score)
        .join(Submission)
        .join(Team)
        .where(Submission.task == task.number, Score.split == Split.PUBLIC, Score.metric == task.rank_by)
        .where(IS_STANDING, *([Team.id == team] if team else []))
        .order_by(Submission.accepted_at, Submission.id)
    )
    return [Entry._make(row) for row in session.execute(query)]


def _best_first(task: Task, entries: Sequence[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: (not entry.is_current, task.sign * round(entry.value, DECIMALS)))
