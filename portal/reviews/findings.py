"""What the ratings say."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.errors import NotAllowed
from evaluator.ranking.ratings import Estimate, krippendorff_alpha, mean_rating
from evaluator.tables.sheets import as_csv
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.reviews.judges import JudgeAgreement, judge_agreement
from portal.reviews.rating import sheet_of
from portal.reviews.scales import scale_named
from portal.store.tables import Rating, Review, ReviewImage, Submission, Team, User


@dataclass(frozen=True)
class RatingRow:
    reviewer: str
    # Both None for a real image.
    team: str | None
    submission: int | None
    image: str
    prompt: str
    given: dict[str, int]
    rated_at: datetime


@dataclass(frozen=True)
class Finding:
    team: str | None
    submission: int | None
    images: int
    estimates: dict[str, Estimate]


@dataclass(frozen=True)
class Findings:
    review: int
    is_open: bool
    on_board: bool
    reviewers: list[str]
    images: int
    progress: dict[str, int]
    # Empty for an organizer who has yet to finish rating.
    entries: list[Finding]
    agreement: dict[str, float | None]
    judges: list[JudgeAgreement]


def task_findings(portal: Portal, actor: Actor, task: int) -> list[Findings]:
    """The latest review comes first."""
    actor.require_organizer()
    found = []
    with portal.database.reading() as session:
        for review in session.scalars(select(Review).where(Review.task == task).order_by(Review.id.desc())):
            rows = _rows(session, review)
            progress = dict(Counter(row.reviewer for row in rows))
            begun = select(User.name, User.sub).where(User.name.in_(progress))
            known = {name.lower() for user in session.execute(begun) for name in user}
            progress |= {name: 0 for name in review.reviewers if name not in known}
            rows = [] if _must_stay_blind(session, actor, review) else rows
            agreement = {scale: krippendorff_alpha(_by_image(rows, scale)) for scale in review.scales}
            judges = judge_agreement(portal, session, review) if rows else []
            facts = review.id, review.is_open, review.on_board, review.reviewers, len(review.images)
            found.append(Findings(*facts, progress, _entries(rows, review.scales), agreement, judges))
    return found


def ratings(portal: Portal, actor: Actor, review: int) -> list[RatingRow]:
    actor.require_organizer()
    with portal.database.reading() as session:
        found = session.get(Review, review)
        if not found:
            raise NotAllowed("There is no such review.")
        if _must_stay_blind(session, actor, found):
            raise NotAllowed("You are one of the reviewers. Finish your own ratings first.")
        return _rows(session, found)


def ratings_file(portal: Portal, actor: Actor, review: int) -> bytes:
    rows = ratings(portal, actor, review)
    with portal.database.reading() as session:
        scales = session.get_one(Review, review).scales
    lines = (
        (
            row.reviewer,
            row.team,
            row.submission,
            row.image,
            row.prompt,
            *map(row.given.get, scales),
            row.rated_at,
        )
        for row in rows
    )
    return as_csv(["reviewer", "team", "submission", "image", "prompt", *scales, "rated_at"], lines)


def _must_stay_blind(session: Session, actor: Actor, review: Review) -> bool:
    is_rating = review.is_open and actor.is_among(review.reviewers)
    return is_rating and sheet_of(session, actor, review).position is not None


def _rows(session: Session, review: Review) -> list[RatingRow]:
    query = (
        select(User.name, Team.name, Submission.id, ReviewImage.name, ReviewImage.prompt, Rating)
        .select_from(Rating)
        .join(User)
        .join(ReviewImage)
        .outerjoin(Submission, ReviewImage.submission_id == Submission.id)
        .outerjoin(Team, Submission.team_id == Team.id)
        .where(ReviewImage.review_id == review.id)
        .order_by(ReviewImage.id, User.name)
    )
    return [
        RatingRow(user, team, entry, image, prompt, rating.given, rating.rated_at)
        for user, team, entry, image, prompt, rating in session.execute(query)
    ]


def _by_image(rows: Sequence[RatingRow], scale: str) -> list[list[float]]:
    images: dict[object, list[float]] = {}
    for row in rows:
        images.setdefault((row.submission, row.image, row.prompt), []).append(float(row.given[scale]))
    return list(images.values())


def _entries(rows: Sequence[RatingRow], scales: Sequence[str]) -> list[Finding]:
    entries = []
    for team, submission in dict.fromkeys((row.team, row.submission) for row in rows):
        own = [row for row in rows if row.submission == submission]
        estimates = {
            name: mean_rating(_by_image(own, name), scale=scale_named(name).range) for name in scales
        }
        entries.append(Finding(team, submission, len(_by_image(own, scales[0])), estimates))
    return sorted(entries, key=lambda entry: (entry.submission is not None, -entry.estimates[scales[0]].mean))
