"""The experts' ratings that organizers have put on the board."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from portal.leaderboard.model import ScoreColumn
from portal.store.tables import Rating, Review, ReviewImage

RATED = {
    "expert_realism": ScoreColumn("Realism (experts)", "higher"),
    "expert_utility": ScoreColumn("Utility (experts)", "higher"),
}


def published_ratings(session: Session, task: int) -> dict[int, dict[str, float]]:
    """By submission. Each image counts once, however many have rated it."""
    means = func.avg(Rating.realism).label("realism"), func.avg(Rating.utility).label("utility")
    images = (
        select(ReviewImage.submission_id, *means)
        .join_from(Rating, ReviewImage)
        .join(Review)
        .where(Review.task == task, Review.on_board, ReviewImage.submission_id.is_not(None))
        .group_by(ReviewImage.id)
        .subquery()
    )
    query = select(images.c.submission_id, func.avg(images.c.realism), func.avg(images.c.utility))
    return {
        submission: {name: round(mean, 2) for name, mean in zip(RATED, own, strict=True)}
        for submission, *own in session.execute(query.group_by(images.c.submission_id))
    }
