"""What a reviewer sees and does. An image is known to them only by its place in their own order."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.errors import InputError, NotAllowed
from portal.accounts.actors import Actor
from portal.accounts.memberships import is_entrant
from portal.context import Portal
from portal.reviews.samples import plain_file
from portal.reviews.scales import YES_OR_NO, Scale, scale_named
from portal.store.tables import Rating, Review, ReviewImage, User


@dataclass(frozen=True)
class Sheet:
    review: int
    total: int
    rated: int
    # None when all are rated.
    position: int | None
    prompt: str
    # For an answer: what is shown with it, by its heading.
    texts: dict[str, str]
    scales: list[Scale]
    # Whether evidence is drawn on the image, which can then be had without it too.
    has_evidence: bool = False
    # By scale, the reviewer's rating, if they have come back to the image.
    given: dict[str, bool | int] = field(default_factory=dict)


def is_reviewer(portal: Portal, actor: Actor) -> bool:
    with portal.database.reading() as session:
        return bool(_open_reviews(session, actor))


def next_sheet(portal: Portal, actor: Actor, back: int | None = None) -> Sheet:
    """The first image that the reviewer has not rated, which is how they resume, or the one at `back`."""
    with portal.database.reading() as session:
        sheets = {review: sheet_of(session, actor, review) for review in _open_reviews(session, actor)}
        if not sheets:
            raise NotAllowed("You have not been asked to review anything.")
        review = min(sheets, key=lambda review: sheets[review].position is None)
        if back is None or back >= sheets[review].total:
            return sheets[review]
        image = _in_order(actor, review)[back]
        rating = session.get(Rating, (image.id, actor.user_id))
        return replace(_showing(sheets[review], back, image), given=rating.given if rating else {})


def sheet_of(session: Session, actor: Actor, review: Review) -> Sheet:
    images = _in_order(actor, review)
    rated = set(session.scalars(select(Rating.image_id).where(Rating.user_id == actor.user_id)))
    left = [position for position, image in enumerate(images) if image.id not in rated]
    sheet = Sheet(
        review=review.id,
        total=len(images),
        rated=len(images) - len(left),
        position=None,
        prompt="",
        texts={},
        scales=list(map(scale_named, review.scales)),
    )
    return _showing(sheet, left[0], images[left[0]]) if left else sheet


def _showing(sheet: Sheet, position: int, image: ReviewImage) -> Sheet:
    has_evidence = plain_file(image.file) != image.file
    return replace(
        sheet, position=position, prompt=image.prompt, texts=image.texts, has_evidence=has_evidence
    )


def image_to_rate(
    portal: Portal, actor: Actor, review: int, position: int, *, evidence: bool = True
) -> bytes:
    with portal.database.reading() as session:
        file = _image(session, actor, review, position).file
    return portal.files.get(file if evidence else plain_file(file))


def rate(portal: Portal, actor: Actor, review: int, position: int, verdict: Mapping[str, int]) -> Sheet:
    """Rating an image again replaces the rating."""
    with portal.database.transaction() as session:
        image = _image(session, actor, review, position)
        scales = session.get_one(Review, review).scales
        if wrong := [name for name in scales if not scale_named(name).takes(verdict.get(name))]:
            raise InputError(
                f"{wrong[0]} needs {'true or false' if wrong[0] == YES_OR_NO else 'a rating from 1 to 5'}."
            )
        given = {name: verdict[name] for name in scales}
        session.merge(Rating(image_id=image.id, user_id=actor.user_id, rated_at=portal.now(), given=given))
    return next_sheet(portal, actor)


def _open_reviews(session: Session, actor: Actor) -> list[Review]:
    reviews = session.scalars(select(Review).where(Review.is_open).order_by(Review.id))
    named = [review for review in reviews if actor.is_among(review.reviewers)]
    # A reviewer may enter after being named. The real images can be any task's hidden inputs.
    return [] if named and is_entrant(session, session.get_one(User, actor.user_id)) else named


def _image(session: Session, actor: Actor, review: int, position: int) -> ReviewImage:
    for found in _open_reviews(session, actor):
        if found.id == review and position < len(found.images):
            return _in_order(actor, found)[position]
    raise NotAllowed("This review has ended, or is not yours.")


def _in_order(actor: Actor, review: Review) -> list[ReviewImage]:
    def place(image: ReviewImage) -> bytes:
        return hashlib.sha256(f"{review.secret} {actor.user_id} {image.id}".encode()).digest()

    return sorted(review.images, key=place)
