"""The one rule for a team's or a model's best entry, and for its rank."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import ColumnElement, case, func, select
from sqlalchemy.orm import Session

from evaluator.challenge.folder import Challenge
from evaluator.metrics.base import sign_of
from portal.entrants import whose_entrant
from portal.store.editions import submissions_scored_on
from portal.store.tables import Edition, EditionState, Run, Score, State, Submission, Team
from portal.submissions.phases import is_scored_on
from portal.submissions.visibility import DECIMALS

IS_STANDING = ~Submission.is_withdrawn & (Team.disqualified_for == "")
# A run file names no model, so it goes by its team, which must not pass for a model by its name.
MODEL_NAME = func.coalesce(
    Submission.repo_id, case((Team.is_baseline, Team.name), else_=Team.name + " (upload)")
)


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
    # What the board has one row for: its team's id, or its model's name in lower case.
    contender: int | str


def entries_on(
    session: Session, edition: Edition, *conditions: ColumnElement[bool], by_model: bool = False
) -> list[Entry]:
    """Submissions that are neither withdrawn nor disqualified, each with its latest run.

    The best comes first, and of equal scores the earlier.
    """
    value = Score.by_metric[edition.rank_by].as_float()
    is_baseline: ColumnElement[bool] = Team.is_baseline.expression
    if by_model:
        is_baseline &= ~whose_entrant(lambda entrant: entrant.is_model)
    facts = Submission.is_final, is_baseline, Submission.source, Submission.label
    query = (
        select(Submission.id, Team.id, Run.id, *facts, value, func.lower(MODEL_NAME) if by_model else Team.id)
        .join_from(Score, Run)
        .join(Submission)
        .join(Team)
        .where(Score.edition_id == edition.id, value.is_not(None), IS_STANDING, *conditions)
        .order_by(Submission.accepted_at, Submission.id, Run.id)
    )
    latest = {}
    for *known, exact, contender in session.execute(query):
        latest[known[0]] = Entry._make([*known, round(exact, DECIMALS), contender])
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
    by_model = challenge.config.ranks_models
    for other in editions:
        if lacking and (entries := entries_on(session, other, Submission.id.in_(lacking), by_model=by_model)):
            found.append((other, entries))
            lacking -= {entry.submission for entry in entries}
    return found


def best_of_each(entries: Iterable[Entry]) -> list[Entry]:
    """Of each contender. `entries` come best first."""
    best: dict[int | str, Entry] = {}
    for entry in entries:
        best.setdefault(entry.contender, entry)
    return list(best.values())


def ranks_of(values: Iterable[float], direction: str) -> dict[float, int]:
    """By score. Equal scores share a rank."""
    sign, ranks = sign_of(direction), dict[float, int]()
    for rank, value in enumerate(sorted(values, key=lambda value: sign * value), start=1):
        ranks.setdefault(value, rank)
    return ranks
