"""A run's calls of tools, step by step beside each answer."""

import base64
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from evaluator.errors import NotAllowed
from portal.scoring.trajectories import trajectory_page
from portal.web.api.calls import Caller, Id, ThisPortal
from portal.web.refusals import problem_page
from portal.web.rendering import render

router = APIRouter(include_in_schema=False)


@router.get("/runs/{run}/trajectory")
def get_trajectory(
    portal: ThisPortal, actor: Caller, run: Id, hidden: bool = False, page: Annotated[int, Query(ge=1)] = 1
) -> Response:
    try:
        shown = trajectory_page(portal, actor, run, page, hidden=hidden)
    except NotAllowed as error:
        return problem_page(portal, 404, str(error))
    html = render(
        "trajectory.html",
        config=portal.challenge.config,
        run=run,
        hidden=hidden,
        page=page,
        shown=shown,
        as_base64=lambda image: base64.b64encode(image).decode(),
    )
    # A script's arguments may hold half of a character.
    return HTMLResponse(html.encode(errors="replace"), headers={"Cache-Control": "no-store"})
