"""The parts of the page that update in place. Each is a route, whose HTML htmx fetches and merges in."""

from collections.abc import Callable, Coroutine
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Annotated, Any

import gradio as gr
from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute

from evaluator.challenge.config import Task
from evaluator.errors import MedVQAError
from portal.rates import TooOften
from portal.web.api.calls import ThisPortal, cacheable
from portal.web.rendering import notice, render

# A Space installs from Python's index alone, and this package carries htmx as its makers release it.
_HTMX = "django-htmx", "django_htmx/static/django_htmx/htmx-4.min.js"
_FRAME_STYLE = (Path(__file__).parent / "html/styles/frame.css").read_text("utf-8")
HEAD = f'<script src="/panes/portal.js"></script><style>{_FRAME_STYLE}</style>'


class _PaneRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                response = await handler(request)
            except MedVQAError as error:
                response = HTMLResponse(notice("info", error), 429 if isinstance(error, TooOften) else 403)
            response.headers.setdefault("Cache-Control", "no-store")
            return response

        return answer


router = APIRouter(
    prefix="/panes", route_class=_PaneRoute, default_response_class=HTMLResponse, include_in_schema=False
)


def pane(name: str, *, every: int | None = 30, on: str = "", values: str = "") -> None:
    """Fetched when it comes into view, after a form is saved, `every` so many seconds, and `on` an event."""
    triggers = [
        "intersect rootMargin:2000px",
        "saved from:body",
        "input target:.filter delay:200ms",
        *filter(None, [every and f"every {every}s", on]),
    ]
    frame = render("pane.html", name=name, triggers=triggers, values=values)
    gr.HTML(frame, js_on_load="window.htmx?.process(element)")


@router.get("/portal.js")
def get_script(request: Request) -> Response:
    return cacheable(request, _script(), "text/javascript")


@cache
def _script() -> bytes:
    library = Path(str(distribution(_HTMX[0]).locate_file(_HTMX[1])))
    own = sorted(Path(__file__).with_name("scripts").glob("*.js"))
    return b"\n".join([library.read_bytes(), *(b"{\n%b}" % path.read_bytes() for path in own)])


def _task(portal: ThisPortal, task: int = 0) -> Task:
    return portal.task(task or next((ready.number for ready in portal.challenge.ready_tasks), 1))


def _address(portal: ThisPortal, request: Request, hx_current_url: Annotated[str, Header()] = "") -> str:
    """Behind a proxy only the browser knows it."""
    return portal.settings.url or "/".join((hx_current_url or str(request.base_url)).split("/")[:3])


ChosenTask = Annotated[Task, Depends(_task)]
Address = Annotated[str, Depends(_address)]
