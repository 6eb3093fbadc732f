"""How well a task's judges agree with its experts."""

from dataclasses import dataclass
from math import isnan
from statistics import fmean

from scipy import stats
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from evaluator.items import Split
from portal.context import Portal
from portal.scoring.statistics import item_values, keys_and_cases
from portal.store.editions import find_edition
from portal.store.tables import Edition, Rating, Review, ReviewImage, Run, Score, Submission


@dataclass(frozen=True)
class JudgeAgreement:
    judge: str
    scale: str
    answers: int
    # Spearman's, with the experts' mean. None where either gave one rating throughout.
    correlation: float | None


def judge_agreement(portal: Portal, session: Session, review: Review) -> list[JudgeAgreement]:
    rated: dict[int, dict[str, list[dict[str, int]]]] = {}
    query = select(ReviewImage.submission_id, ReviewImage.name, Rating.given).join_from(Rating, ReviewImage)
    for submission, key, given in session.execute(query.where(ReviewImage.review_id == review.id)):
        rated.setdefault(submission or 0, {}).setdefault(key, []).append(given)
    pairs: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for submission in rated.keys() - {0}:
        split_id = portal.challenge.split_in(
            review.task, Split.PUBLIC, session.get_one(Submission, submission).phase
        )
        edition = find_edition(session, split_id)
        if not edition:
            continue
        for judge, scores in _verdicts(portal, session, edition, submission, review).items():
            for key in scores.keys() & rated[submission].keys():
                for scale in review.scales:
                    experts = fmean(given[scale] for given in rated[submission][key])
                    pairs.setdefault((judge, scale), []).append((scores[key], experts))
    return [JudgeAgreement(*names, len(own), _correlation(own)) for names, own in pairs.items()]


def _verdicts(
    portal: Portal, session: Session, edition: Edition, submission: int, review: Review
) -> dict[str, dict[str, float]]:
    """By judge and key, of the run that the experts were shown."""
    judges = [name for name, facts in edition.metrics.items() if facts["id"] == "judge"]
    own = Score.edition_id == edition.id, Run.submission_id == submission, Run.created_at <= review.created_at
    if not judges or not (run := session.scalar(select(func.max(Run.id)).join(Score).where(*own))):
        return {}
    keys = [key for key, _ in keys_and_cases(portal.files, edition)]
    values = {judge: item_values(portal.files, edition, run, judge).tolist() for judge in judges}
    return {
        judge: {key: verdict for key, verdict in zip(keys, own, strict=True) if not isnan(verdict)}
        for judge, own in values.items()
    }


def _correlation(pairs: list[tuple[float, float]]) -> float | None:
    sides = list(zip(*pairs, strict=True))
    return float(stats.spearmanr(*sides).statistic) if all(len(set(side)) > 1 for side in sides) else None
