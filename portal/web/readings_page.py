"""An organizer's view of how a run's replies were read."""

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from evaluator.errors import NotAllowed
from portal.scoring.readings import readings_of
from portal.web.api.calls import Caller, Id, ThisPortal
from portal.web.refusals import problem_page
from portal.web.rendering import render

router = APIRouter(include_in_schema=False)


@router.get("/runs/{run}/readings")
def get_readings(portal: ThisPortal, actor: Caller, run: Id) -> Response:
    actor.require_organizer()
    try:
        readings = readings_of(portal, actor, run)
    except NotAllowed as error:
        return problem_page(portal, 404, str(error))
    page = render("admin/readings.html", config=portal.challenge.config, run=run, readings=readings)
    return HTMLResponse(page, headers={"Cache-Control": "no-store"})
