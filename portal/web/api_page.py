"""The API's own page. FastAPI's would run a third party's script with the user's session."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from portal.web.api.calls import ThisPortal
from portal.web.guard import PUBLIC_ROUTES
from portal.web.rendering import render

router = APIRouter(include_in_schema=False)
_READERS = {"admin": "For organizers", "runner": "For runners"}
_ANYONE = "For participants and reviewers"


@router.get("/api/v1/docs")
def get_docs(portal: ThisPortal, request: Request) -> Response:
    schema = request.app.openapi()
    public, private = list[str](), {title: list[str]() for title in (_ANYONE, *_READERS.values())}
    for path in filter(lambda path: path.startswith("/api/v1/"), schema["paths"]):
        (
            public if PUBLIC_ROUTES.fullmatch(path) else private[_READERS.get(path.split("/")[3], _ANYONE)]
        ).append(path)
    address = portal.settings.url or str(request.base_url).rstrip("/")
    config = portal.challenge.config
    return HTMLResponse(
        render("api.html", config=config, schema=schema, public=public, private=private, address=address)
    )
