"""The experts' ratings that organizers have put on the board."""

from collections.abc import Iterable
from statistics import fmean

from sqlalchemy import select
from sqlalchemy.orm import Session

from portal.leaderboard.model import RATING_PREFIX, ScoreColumn
from portal.store.tables import Rating, Review, ReviewImage


def published_ratings(session: Session, task: int) -> dict[int, dict[str, float]]:
    """By submission. Each image counts once, however many have rated it."""
    query = (
        select(ReviewImage.submission_id, ReviewImage.id, Rating.given)
        .join_from(Rating, ReviewImage)
        .join(Review)
        .where(Review.task == task, Review.on_board, ReviewImage.submission_id.is_not(None))
    )
    values: dict[int, dict[str, dict[int, list[int]]]] = {}
    for submission, image, given in session.execute(query):
        for scale in (scale for scale in given if not isinstance(given[scale], bool)):
            values.setdefault(submission or 0, {}).setdefault(scale, {}).setdefault(image, []).append(
                given[scale]
            )
    return {
        submission: {
            RATING_PREFIX + scale: round(fmean(map(fmean, images.values())), 2)
            for scale, images in own.items()
        }
        for submission, own in values.items()
    }


def rating_columns(ratings: Iterable[dict[str, float]]) -> dict[str, ScoreColumn]:
    return {
        name: ScoreColumn(
            f"{name.removeprefix(RATING_PREFIX).replace('_', ' ').capitalize()} (experts)", "higher"
        )
        for own in ratings
        for name in own
    }
