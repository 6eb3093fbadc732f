"""Recording what scores are measured against, whenever the challenge's files or an organizer change it."""

import json
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Select, delete, select
from sqlalchemy.orm import Session

from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import TestSet
from evaluator.metrics.composed import WeightedMean, WorstGroup
from evaluator.reliance.measure import RELIANCE
from evaluator.scoring.assessment import Assessment
from portal.context import Portal
from portal.entrants import whose_entrant
from portal.scoring.corrections import proposed_challenge
from portal.store.editions import find_edition, submissions_scored_on
from portal.store.files import cases_key
from portal.store.tables import Edition, EditionState, Purpose, Run, Score, State, Submission
from portal.submissions.phases import is_scored_on


@dataclass(frozen=True)
class Unscored:
    """Why a run has no score on an edition."""

    problem: str
    missing_rows: int = 0


def add_edition(portal: Portal, session: Session, test_set: TestSet, state: EditionState) -> Edition:
    task = test_set.task
    key = cases_key(test_set.fingerprint)
    if not portal.files.has(key):
        portal.files.put(key, json.dumps([(item.key, item.case) for item in test_set.by_key]).encode())
    edition = Edition(
        **test_set.id._asdict(),
        state=state,
        fingerprint=test_set.fingerprint,
        rank_by=task.rank_by,
        metrics={
            metric.name: {
                "id": name,
                "version": metric.version,
                "title": metric.heading,
                "direction": metric.direction,
                "is_share": metric.range == (0, 1),
                "mean": metric.weights if isinstance(metric, WeightedMean) else {},
                "of": metric.of if isinstance(metric, WorstGroup) else "",
            }
            for name, metric in zip(task.metric_ids, task.scorers, strict=True)
        },
        encoder=test_set.encoder,
        size=len(test_set.items),
        case_noun=task.task_kind.case_noun(test_set.items[0]),
        group_sizes=test_set.group_sizes,
    )
    session.add(edition)
    session.flush()
    return edition


def follow_files(portal: Portal) -> None:
    """At start-up. A test set that has changed gets a new edition, which replaces no team's score unseen."""
    with portal.database.transaction() as session:
        for task in portal.challenge.ready_tasks:
            proposed = proposed_challenge(portal, session, task.number)
            for test_set in portal.challenge.test_sets(task.number):
                _follow(portal, session, test_set)
                if (
                    find_edition(session, test_set.id, (EditionState.DRAFT,))
                    or proposed.corrections != portal.challenge.corrections
                ):
                    draft(portal, session, proposed.test_set(test_set.id))


def draft(portal: Portal, session: Session, test_set: TestSet, *, afresh: bool = False) -> None:
    """A preview has an edition of its own, so it touches nothing that is shown."""
    old = find_edition(session, test_set.id, (EditionState.DRAFT,))
    if old and old.fingerprint == test_set.fingerprint and not afresh:
        return
    if old:
        drop_draft(session, old)
    if afresh or test_set.fingerprint != portal.challenge.test_set(test_set.id).fingerprint:
        add_edition(portal, session, test_set, EditionState.DRAFT)


def drop_draft(session: Session, edition: Edition) -> None:
    session.execute(delete(Score).where(Score.edition_id == edition.id))
    session.delete(edition)
    session.flush()


def runs_for(challenge: Challenge, edition: Edition) -> Select[int]:
    """Those whose output may answer its rows."""
    own = is_scored_on(challenge, edition.split_id), Run.purpose.in_([Purpose(edition.split), Purpose.BOTH])
    return select(Run.id).join(Submission).where(*own, Run.state == State.SCORED).correlate(None)


def lacks_score_on(edition: Edition) -> ColumnElement[bool]:
    return ~select(Score.run_id).where(Score.edition_id == edition.id, Score.run_id == Run.id).exists()


def runs_awaited_on(challenge: Challenge, edition: Edition) -> Select[int]:
    """Those that have yet to be scored on it. Withdrawing one that cannot be scored ends the wait for it."""
    return runs_for(challenge, edition).where(lacks_score_on(edition), ~Submission.is_withdrawn)


def store_score(session: Session, edition: Edition, run: int, found: Assessment | Unscored) -> None:
    reliance = {} if isinstance(found, Unscored) else found.result.model_dump(mode="json")[RELIANCE] or {}
    score = Score(edition_id=edition.id, run_id=run, by_metric={}, by_group={}, reliance=reliance, problem="")
    if isinstance(found, Unscored):
        score.problem, score.blanks = found.problem, found.missing_rows
    else:
        score.by_metric, score.blanks = found.result.scores, found.blanks
        score.by_group = {metric: found.result.of_groups(metric) for metric in found.result.scores}
    session.merge(score)


def _follow(portal: Portal, session: Session, test_set: TestSet) -> None:
    shown, coming = (
        find_edition(session, test_set.id, (s,)) for s in (EditionState.SHOWN, EditionState.COMING)
    )
    if coming and coming.fingerprint == test_set.fingerprint:
        return
    if coming:
        coming.state = EditionState.PAST
    if shown and shown.fingerprint == test_set.fingerprint:
        return
    if shown:
        entries = (
            submissions_scored_on(shown)
            .join(Submission)
            .where(~whose_entrant(lambda entrant: entrant.is_automatic))
        )
        if session.scalar(entries.limit(1)):
            add_edition(portal, session, test_set, EditionState.COMING)
            return
        shown.state = EditionState.PAST
    add_edition(portal, session, test_set, EditionState.SHOWN)
