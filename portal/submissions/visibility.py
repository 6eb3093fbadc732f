"""What of a submission's runs and scores an actor may see."""

import math
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.items import Split
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.store.tables import Edition, EditionState, Purpose, Run, Score, Submission

# A script can choose its score and its run time, so every digit shown could carry hidden data out.
DECIMALS = 4
_RUN_TIME_STEP = 10


class VisibleScore(NamedTuple):
    score: Score
    edition: Edition
    is_outdated: bool


def visible_runs(actor: Actor, entry: Submission) -> list[Run]:
    """Even how a final run ended could tell of the private rows."""
    return [run for run in entry.runs if actor.is_organizer or run.purpose != Purpose.PRIVATE]


def visible_scores(
    portal: Portal, session: Session, actor: Actor, submissions: Collection[int] | None = None
) -> dict[int, dict[str, VisibleScore]]:
    """By submission and split: the board's, or else the latest. Private ones are for organizers."""
    known = select(Edition).where(Edition.state != EditionState.DRAFT)
    known = known if actor.is_organizer else known.filter_by(split=Split.PUBLIC)
    editions = {edition.id: edition for edition in session.scalars(known)}
    changing = {edition.place for edition in editions.values() if edition.state == EditionState.COMING}
    query = select(Score, Submission.id, Submission.phase).join_from(Score, Run).join(Submission)
    query = query if submissions is None else query.where(Submission.id.in_(submissions))
    query = query.where(Score.edition_id.in_(editions), Score.problem == "")
    found: dict[int, dict[str, VisibleScore]] = {}
    order = {EditionState.SHOWN: 2, EditionState.COMING: 1, EditionState.PAST: 0}
    best: dict[tuple[int, str], tuple[int, ...]] = {}
    for score, submission, phase in session.execute(query):
        place, state = (edition := editions[score.edition_id]).place, EditionState(edition.state)
        is_own = portal.challenge.split_in(place.task, place.split, phase) == place
        if (rank := (is_own, order[state], edition.id, score.run_id)) > best.get(
            (submission, place.split), ()
        ):
            is_live = state == (EditionState.COMING if place in changing else EditionState.SHOWN)
            best[submission, place.split] = rank
            found.setdefault(submission, {})[place.split] = VisibleScore(
                score, edition, not (is_own and is_live)
            )
    return found


def rounded_run_time(seconds: float) -> int:
    return _RUN_TIME_STEP * max(1, math.ceil(seconds / _RUN_TIME_STEP))
