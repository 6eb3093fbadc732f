"""What the ratings say."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.errors import NotAllowed
from evaluator.ranking.ratings import Estimate, krippendorff_alpha, mean_rating
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.reviews.rating import sheet_of
from portal.store.tables import Rating, Review, ReviewImage, Submission, Team, User

_SCALES = {"realism": (1, 5), "utility": (1, 5), "judged_real": (0, 1)}


@dataclass(frozen=True)
class RatingRow:
    reviewer: str
    # Both None for a real image.
    team: str | None
    submission: int | None
    image: str
    prompt: str
    realism: int
    utility: int
    judged_real: bool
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


def task_findings(portal: Portal, actor: Actor, task: int) -> list[Findings]:
    """The latest review comes first."""
    actor.require_organizer()
    found = []
    with portal.database.reading() as session:
        for review in session.scalars(select(Review).where(Review.task == task).order_by(Review.id.desc())):
            rows = _rows(session, review)
            progress = dict(Counter(row.reviewer for row in rows))
            rows = [] if _must_stay_blind(session, actor, review) else rows
            agreement = {scale: krippendorff_alpha(_by_image(rows, scale)) for scale in _SCALES}
            facts = review.id, review.is_open, review.on_board, review.reviewers, len(review.images)
            found.append(Findings(*facts, progress, _entries(rows), agreement))
    return found


def ratings(portal: Portal, actor: Actor, review: int) -> list[RatingRow]:
    actor.require_organizer()
    with portal.database.reading() as session:
        if not (found := session.get(Review, review)):
            raise NotAllowed("There is no such review.")
        if _must_stay_blind(session, actor, found):
            raise NotAllowed("You are one of the reviewers. Finish your own ratings first.")
        return _rows(session, found)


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
        RatingRow(
            user, team, entry, image, prompt, given.realism, given.utility, given.judged_real, given.rated_at
        )
        for user, team, entry, image, prompt, given in session.execute(query)
    ]


def _by_image(rows: Sequence[RatingRow], scale: str) -> list[list[float]]:
    images: dict[object, list[float]] = {}
    for row in rows:
        images.setdefault((row.submission, row.image, row.prompt), []).append(float(getattr(row, scale)))
    return list(images.values())


def _entries(rows: Sequence[RatingRow]) -> list[Finding]:
    entries = []
    for team, submission in dict.fromkeys((row.team, row.submission) for row in rows):
        own = [row for row in rows if row.submission == submission]
        estimates = {name: mean_rating(_by_image(own, name), scale=scale) for name, scale in _SCALES.items()}
        entries.append(Finding(team, submission, len(_by_image(own, "realism")), estimates))
    return sorted(entries, key=lambda entry: (entry.submission is not None, -entry.estimates["realism"].mean))
