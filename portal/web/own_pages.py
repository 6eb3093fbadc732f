"""The challenge's own pages, and their pictures."""

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse, HTMLResponse

from portal.web.api.calls import Id, ThisPortal
from portal.web.refusals import problem_page
from portal.web.rendering import render

router = APIRouter(include_in_schema=False)


@router.get("/pages/{number}")
def get_page(portal: ThisPortal, number: Id) -> Response:
    config = portal.challenge.config
    if not 1 <= number <= len(config.pages):
        return problem_page(portal, 404, "There is no such page.")
    return HTMLResponse(render("page.html", config=config, page=config.pages[number - 1], is_static=False))


@router.get("/pictures/{name}")
def get_picture(portal: ThisPortal, name: str) -> Response:
    path = portal.challenge.pictures().get(name)
    return FileResponse(path) if path else problem_page(portal, 404, "There is no such picture.")
