"""How a request is refused: as JSON for the API, and as a page for a browser."""

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse

from evaluator.errors import (
    AlreadyReleased,
    CostsMoney,
    Failed,
    FailedBefore,
    MedVQAError,
    NotAllowed,
    Reason,
    is_disk_full,
)
from evaluator.messages import Message, OnServer, Setting
from portal.api_types import COSTS, FAILED_BEFORE, RELEASED
from portal.backup.storage import StorageError
from portal.context import Portal
from portal.rates import TooOften
from portal.web.rendering import render
from portal.web.wording import worded

DISK_FULL = "The portal's disk is full, so this was not kept. Tell the organizers, and try again."
_STATUS: dict[type, int] = {NotAllowed: 403, TooOften: 429}


def refusal(status: int, detail: str, reason: str | None = None) -> JSONResponse:
    """The client knows the portal's own words from a proxy's by these two keys."""
    return JSONResponse({"detail": detail, "reason": reason}, status)


def problem_page(portal: Portal, status: int, text: str) -> HTMLResponse:
    return HTMLResponse(render("problem.html", config=portal.challenge.config, text=text), status)


def _for_caller(request: Request, text: str) -> str:
    """Programs send a key, and browsers a cookie."""
    return text if "authorization" in request.headers else worded(text)


def _is_followed_link(request: Request) -> bool:
    return request.method == "GET" and request.headers.get("accept", "").startswith("text/html")


async def refuse(request: Request, error: MedVQAError) -> Response:
    message = str(error)
    if isinstance(error, StorageError):
        message = Message("The portal's storage has failed. ", OnServer(message))
    detail = _for_caller(request, message)
    if _is_followed_link(request):
        return problem_page(request.app.state.portal, _STATUS.get(type(error), 400), detail)
    if isinstance(error, FailedBefore):
        return refusal(409, detail, FAILED_BEFORE)
    if isinstance(error, AlreadyReleased):
        return refusal(409, detail, RELEASED)
    if isinstance(error, CostsMoney):
        return refusal(409, detail, COSTS)
    reason = error.failure.reason if isinstance(error, Failed) else None
    return refusal(_STATUS.get(type(error), 400), detail, reason)


async def name_the_field(request: Request, error: RequestValidationError) -> Response:
    if _is_followed_link(request):
        return problem_page(request.app.state.portal, 422, "That address is mistyped, or out of date.")
    problems = []
    for problem in error.errors()[:5]:
        keys = tuple(problem["loc"][1:])
        message = Message(Setting(keys) if keys else "The request", f": {problem['msg']}.")
        problems.append(_for_caller(request, message))
    return refusal(422, " ".join(problems).encode(errors="replace").decode())


async def refuse_half_a_character(request: Request, error: UnicodeEncodeError) -> JSONResponse:
    return refusal(400, "The request holds half a Unicode character.")


async def refuse_if_disk_full(request: Request, error: Exception) -> JSONResponse:
    if not is_disk_full(error):
        raise error
    return refusal(507, DISK_FULL, Reason.DISK_FULL)
