"""What of a submission's runs and scores an actor may see."""

import math
from collections.abc import Collection
from operator import itemgetter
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
_PREFERRED_LAST = [EditionState.PAST, EditionState.COMING, EditionState.SHOWN]


class VisibleScore(NamedTuple):
    score: Score
    edition: Edition
    is_outdated: bool


def visible_runs(actor: Actor, submission: Submission) -> list[Run]:
    """A team does not see its final runs: even how one ended could tell of the private rows."""
    if actor.is_organizer:
        return submission.runs
    return [run for run in submission.runs if run.purpose != Purpose.PRIVATE]


def visible_scores(
    portal: Portal, session: Session, actor: Actor, submissions: Collection[int] | None = None
) -> dict[int, dict[str, VisibleScore]]:
    """By submission and split, the score that is on the board, or else the latest."""
    editions = _visible_editions(session, actor)
    changing = {edition.split_id for edition in editions.values() if edition.state == EditionState.COMING}
    query = select(Score, Submission.id, Submission.phase).join_from(Score, Run).join(Submission)
    query = query.where(Score.edition_id.in_(editions), Score.problem == "")
    if submissions is not None:
        query = query.where(Submission.id.in_(submissions))

    candidates = []
    for score, submission_id, phase in session.execute(query):
        edition = editions[score.edition_id]
        # A phase may have been given a split of its own since the submission was scored.
        is_of_own_split = (
            portal.challenge.split_in(edition.task, Split(edition.split), phase) == edition.split_id
        )
        current_state = EditionState.COMING if edition.split_id in changing else EditionState.SHOWN
        is_outdated = not is_of_own_split or edition.state != current_state
        preference = (
            is_of_own_split,
            _PREFERRED_LAST.index(EditionState(edition.state)),
            edition.id,
            score.run_id,
        )
        candidates.append((preference, submission_id, VisibleScore(score, edition, is_outdated)))

    scores: dict[int, dict[str, VisibleScore]] = {}
    # The one that is preferred most comes last, and so replaces the others.
    for _, submission_id, visible in sorted(candidates, key=itemgetter(0)):
        scores.setdefault(submission_id, {})[visible.edition.split] = visible
    return scores


def _visible_editions(session: Session, actor: Actor) -> dict[int, Edition]:
    """By id. Nobody sees a draft's scores here, and only organizers see the private split's."""
    query = select(Edition).where(Edition.state != EditionState.DRAFT)
    if not actor.is_organizer:
        query = query.where(Edition.split == Split.PUBLIC)
    return {edition.id: edition for edition in session.scalars(query)}


def rounded_run_time(seconds: float) -> int:
    return _RUN_TIME_STEP * max(1, math.ceil(seconds / _RUN_TIME_STEP))
