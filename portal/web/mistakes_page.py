"""A team's view of its mistakes on the sample."""

from typing import Annotated

from fastapi import APIRouter, Path, Response
from fastapi.responses import HTMLResponse

from evaluator.errors import NotAllowed
from portal.scoring.mistakes import mistakes_of, sample_picture
from portal.web.api.calls import Caller, Id, ThisPortal
from portal.web.refusals import problem_page
from portal.web.rendering import render

router = APIRouter(include_in_schema=False)


@router.get("/runs/{run}/mistakes")
def get_mistakes(portal: ThisPortal, actor: Caller, run: Id) -> Response:
    try:
        found = mistakes_of(portal, actor, run)
    except NotAllowed as error:
        return problem_page(portal, 404, str(error))
    pictures = {
        key: f"/tasks/{found.task}/sample/{position}.jpg" for key, position in found.positions.items()
    }
    html = render("mistakes.html", config=portal.challenge.config, found=found, pictures=pictures)
    # A reply may hold half of a character.
    return HTMLResponse(html.encode(errors="replace"), headers={"Cache-Control": "no-store"})


@router.get("/tasks/{task}/sample/{position}.jpg")
def get_sample_picture(
    portal: ThisPortal, actor: Caller, task: Id, position: Annotated[int, Path(ge=0)]
) -> Response:
    picture = sample_picture(portal, actor, task, position)
    return Response(picture, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=600"})
