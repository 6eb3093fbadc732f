"""What a task's test sets give away, and which of their references the submissions doubt."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response

from evaluator.audit.findings import Audit
from evaluator.audit.suspects import Verdicts
from evaluator.challenge.test_sets import SplitId
from evaluator.items import Split
from evaluator.perturbing.examples import examples_sheet
from portal.reviews.references import extremes_file, hidden_place, picture_of, verdicts_on
from portal.scoring.audits import audit_of
from portal.web.api.calls import Caller, Id, ThisPortal, private_file

router = APIRouter()


def _place(
    portal: ThisPortal, actor: Caller, task: Id, split: Split = Split.PUBLIC, phase: str = ""
) -> SplitId:
    return hidden_place(portal, actor, task, split, phase)


Place = Annotated[SplitId, Depends(_place)]


@router.get("/tasks/{task}/audit")
def get_test_set_audit(portal: ThisPortal, actor: Caller, task: Id, phase: str = "") -> Audit:
    """As `medvqa audit`, on the references as they are corrected."""
    phase = phase or portal.challenge.config.final_phase
    hidden_place(portal, actor, task, Split.PUBLIC, phase)
    return audit_of(
        portal, actor, [test_set.id for test_set in portal.challenge.test_sets(task, phase)]
    ).result()


@router.get("/tasks/{task}/perturbations.png")
def get_perturbed_examples(portal: ThisPortal, actor: Caller, task: Id) -> Response:
    """Some of the sample's images, each beside what the perturbations make of it."""
    actor.require_organizer()
    return private_file(examples_sheet(portal.challenge, portal.task(task)), "image/png")


@router.get("/tasks/{task}/suspects")
def get_suspects(portal: ThisPortal, actor: Caller, split_id: Place) -> Verdicts:
    """The rows on which strong submissions agree against the reference, and those all or none get right."""
    return verdicts_on(portal, actor, split_id).result()


@router.get("/tasks/{task}/extremes.csv")
def get_extremes(portal: ThisPortal, actor: Caller, split_id: Place) -> Response:
    """The rows that everyone or nobody gets right."""
    table = extremes_file(verdicts_on(portal, actor, split_id).result())
    return private_file(table, "text/csv", f"extremes-{split_id.task}.csv")


@router.get("/tasks/{task}/image.png")
def get_row_image(portal: ThisPortal, actor: Caller, split_id: Place, key: str) -> Response:
    return private_file(picture_of(portal, actor, split_id, key), "image/png")
