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
from portal.api_types import COSTS, FAILED_BEFORE, RELEASED
from portal.context import Portal
from portal.rates import TooOften
from portal.web.rendering import render

DISK_FULL = "The portal's disk is full, so this was not kept. Tell the organizers, and try again."
_STATUS: dict[type, int] = {NotAllowed: 403, TooOften: 429}


def refusal(status: int, detail: str, reason: str | None = None) -> JSONResponse:
    """The client knows the portal's own words from a proxy's by these two keys."""
    return JSONResponse({"detail": detail, "reason": reason}, status)


def problem_page(portal: Portal, status: int, text: str) -> HTMLResponse:
    return HTMLResponse(render("problem.html", config=portal.challenge.config, text=text), status)


async def refuse(request: Request, error: MedVQAError) -> Response:
    if request.method == "GET" and request.headers.get("accept", "").startswith("text/html"):
        # A person has followed a link to a download.
        return problem_page(request.app.state.portal, _STATUS.get(type(error), 400), str(error))
    if isinstance(error, FailedBefore):
        return refusal(409, str(error), FAILED_BEFORE)
    if isinstance(error, AlreadyReleased):
        return refusal(409, str(error), RELEASED)
    if isinstance(error, CostsMoney):
        return refusal(409, str(error), COSTS)
    reason = error.failure.reason if isinstance(error, Failed) else None
    return refusal(_STATUS.get(type(error), 400), str(error), reason)


async def name_the_field(request: Request, error: RequestValidationError) -> JSONResponse:
    problems = (
        f"{'.'.join(map(str, problem['loc'][1:])) or 'The request'}: {problem['msg']}."
        for problem in error.errors()[:5]
    )
    return refusal(422, " ".join(problems).encode(errors="replace").decode())


async def refuse_half_a_character(request: Request, error: UnicodeEncodeError) -> JSONResponse:
    return refusal(400, "The request holds half a Unicode character.")


async def refuse_if_disk_full(request: Request, error: Exception) -> JSONResponse:
    if not is_disk_full(error):
        raise error
    return refusal(507, DISK_FULL, Reason.DISK_FULL)
