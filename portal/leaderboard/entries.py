"""The one rule for a team's best entry, and for its rank."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from evaluator.challenge.folder import Challenge
from evaluator.metrics.base import sign_of
from portal.store.editions import submissions_scored_on
from portal.store.tables import Edition, EditionState, Run, Score, State, Submission, Team
from portal.submissions.phases import is_scored_on
from portal.submissions.visibility import DECIMALS

IS_STANDING = ~Submission.is_withdrawn & (Team.disqualified_for == "")


class Entry(NamedTuple):
    """A submission with its score on one edition."""

    submission: int
    team: int
    run: int
    is_final: bool
    is_baseline: bool
    source: str
    label: str
    value: float


def entries_on(session: Session, edition: Edition, *conditions: ColumnElement[bool]) -> list[Entry]:
    """Submissions that are neither withdrawn nor disqualified, each with its latest run.

    The best comes first, and of equal scores the earlier.
    """
    value = Score.by_metric[edition.rank_by].as_float()
    facts = Submission.is_final, Team.is_baseline, Submission.source, Submission.label
    query = (
        select(Submission.id, Team.id, Run.id, *facts, value)
        .join_from(Score, Run)
        .join(Submission)
        .join(Team)
        .where(Score.edition_id == edition.id, value.is_not(None), IS_STANDING, *conditions)
        .order_by(Submission.accepted_at, Submission.id, Run.id)
    )
    latest = {row[0]: Entry._make([*row[:-1], round(row[-1], DECIMALS)]) for row in session.execute(query)}
    sign = sign_of(edition.direction)
    return sorted(latest.values(), key=lambda entry: sign * entry.value)


def entries_apart(
    challenge: Challenge, session: Session, edition: Edition, *conditions: ColumnElement[bool]
) -> list[tuple[Edition, list[Entry]]]:
    """Those that belong on the edition's board and have scores only on others, each under its latest."""
    own = (
        is_scored_on(challenge, edition.split_id),
        Submission.runs.any(Run.state == State.SCORED),
        *conditions,
    )
    unscored = select(Submission.id).where(*own, Submission.id.not_in(submissions_scored_on(edition)))
    others = select(Edition).filter_by(task=edition.task, split=edition.split)
    others = others.where(Edition.id != edition.id, Edition.state != EditionState.DRAFT)
    editions, found = session.scalars(others.order_by(Edition.id.desc())).all(), []
    lacking = set(session.scalars(unscored)) if editions else set()
    for other in editions:
        if lacking and (entries := entries_on(session, other, Submission.id.in_(lacking))):
            found.append((other, entries))
            lacking -= {entry.submission for entry in entries}
    return found


def best_of_each_team(entries: Iterable[Entry]) -> list[Entry]:
    """`entries` come best first."""
    best: dict[int, Entry] = {}
    for entry in entries:
        best.setdefault(entry.team, entry)
    return list(best.values())


def ranks_of(entries: Iterable[Entry]) -> dict[int, int]:
    """By submission. `entries` come best first. Equal scores share a rank, and baselines take none."""
    first_at: dict[float, int] = {}
    return {
        entry.submission: first_at.setdefault(entry.value, rank)
        for rank, entry in enumerate((entry for entry in entries if not entry.is_baseline), start=1)
    }
