"""Reviews, and the copy check of generated images."""

from typing import Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel

from evaluator.scoring.copy_check import Neighbour
from portal.reviews.copy_check import neighbours, picture
from portal.reviews.findings import Findings, ratings_file, task_findings
from portal.reviews.rating import Sheet, image_to_rate, next_sheet, rate
from portal.reviews.rounds import change_review, start_review
from portal.web.api.calls import Caller, Id, ThisPortal, private_file

router = APIRouter(tags=["reviews"])


class NewReview(BaseModel):
    reviewers: str
    images_a_team: int = 20


class ReviewChange(BaseModel):
    reviewers: str | None = None
    on_board: bool | None = None


@router.get("/runs/{run}/neighbours")
def get_neighbours(portal: ThisPortal, actor: Caller, run: Id) -> list[Neighbour]:
    """Each generated image's nearest real one, the most similar first. For organizers."""
    return neighbours(portal, actor, run)


@router.get("/runs/{run}/neighbours/{rank}/{side}.png")
def get_picture(
    portal: ThisPortal, actor: Caller, run: Id, rank: Id, side: Literal["generated", "real"]
) -> Response:
    return private_file(picture(portal, actor, run, rank, real=side == "real"), "image/png")


@router.post("/tasks/{task}/reviews")
def post_review(portal: ThisPortal, actor: Caller, task: Id, new: NewReview) -> int:
    """Draw a sample and open its review, which ends the task's earlier one. For organizers."""
    return start_review(portal, actor, task=task, reviewers=new.reviewers, images_a_team=new.images_a_team)


@router.get("/tasks/{task}/reviews")
def get_findings(portal: ThisPortal, actor: Caller, task: Id) -> list[Findings]:
    return task_findings(portal, actor, task)


@router.post("/reviews/saved")
def await_saved(portal: ThisPortal, actor: Caller) -> None:
    """Answers once the ratings that were sent with `Prefer: respond-async` are in the lasting storage."""
    next_sheet(portal, actor)


@router.post("/reviews/{review}")
def post_review_change(portal: ThisPortal, actor: Caller, review: Id, change: ReviewChange) -> None:
    change_review(portal, actor, review, reviewers=change.reviewers, on_board=change.on_board)


@router.get("/reviews/{review}/ratings.csv")
def get_ratings(portal: ThisPortal, actor: Caller, review: Id) -> Response:
    return private_file(ratings_file(portal, actor, review), "text/csv", f"review-{review}.csv")


@router.get("/reviews/next")
def get_sheet(portal: ThisPortal, actor: Caller) -> Sheet:
    """What a reviewer is to rate next."""
    return next_sheet(portal, actor)


@router.get("/reviews/{review}/images/{position}")
def get_image_to_rate(
    portal: ThisPortal, actor: Caller, review: Id, position: Id, evidence: bool = True
) -> Response:
    return private_file(image_to_rate(portal, actor, review, position, evidence=evidence), "image/png")


@router.post("/reviews/{review}/images/{position}")
def post_rating(
    portal: ThisPortal, actor: Caller, review: Id, position: Id, verdict: dict[str, bool | int]
) -> Sheet:
    """A value for each of the sheet's scales."""
    return rate(portal, actor, review, position, verdict)
