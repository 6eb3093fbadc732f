"""The web application: our routes on FastAPI, with Gradio's page mounted below them."""

from pathlib import Path

import gradio as gr
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.middleware.sessions import SessionMiddleware

from evaluator.errors import Failed, MedVQAError, NotAllowed
from portal.context import Portal
from portal.distribution import VERSION
from portal.queue.leases import DatabaseQueue
from portal.rates import TooOften
from portal.results.boards import Boards
from portal.web import board_pages
from portal.web.api import api_routes
from portal.web.durable import Durable
from portal.web.guard import Guard
from portal.web.old_client import old_client_routes
from portal.web.page import build_page
from portal.web.sign_in import sign_in_routes

_SESSION_SECONDS = 7 * 24 * 3600
_STATUS: dict[type, int] = {NotAllowed: 403, TooOften: 429}


def create_app(portal: Portal, boards: Boards, queue: DatabaseQueue, *, session_secret: str) -> FastAPI:
    settings = portal.settings
    app = FastAPI(
        title="medvqa-portal",
        version=VERSION,
        openapi_url="/api/v1/openapi.json",
        docs_url=None,
        redoc_url=None,
        exception_handlers={
            MedVQAError: _refuse,
            RequestValidationError: _name_the_field,
            UnicodeEncodeError: _not_text,
        },
    )

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    app.state.portal, app.state.boards, app.state.queue = portal, boards, queue
    app.include_router(board_pages.router)
    app.include_router(api_routes())
    app.include_router(sign_in_routes(portal))
    if settings.old_client:
        app.include_router(old_client_routes())
    if portal.copies:
        app.add_middleware(Durable, copies=portal.copies)
    app.add_middleware(
        SessionMiddleware,
        secret_key=session_secret,
        session_cookie="medvqa_session",
        max_age=_SESSION_SECONDS,
        same_site="none" if settings.space_host else "lax",
        https_only=(settings.url or "").startswith("https:"),
    )
    app.add_middleware(Guard, public_url=settings.url, has_old_client=settings.old_client)
    app.state.page = build_page(portal, boards)
    gr.mount_gradio_app(
        app,
        app.state.page,
        "/",
        theme=gr.themes.Base(primary_hue="teal", neutral_hue="slate", font=["system-ui", "sans-serif"]),
        css_paths=Path(__file__).with_name("html") / "style.css",
        footer_links=[],
        ssr_mode=False,
        show_error=False,
        run_history=False,
        enable_monitoring=False,
        mcp_server=False,
    )
    return app


async def _refuse(request: Request, error: MedVQAError) -> JSONResponse:
    reason = error.failure.reason if isinstance(error, Failed) else None
    return JSONResponse({"detail": str(error), "reason": reason}, _STATUS.get(type(error), 400))


async def _name_the_field(request: Request, error: RequestValidationError) -> JSONResponse:
    problems = (
        f"{'.'.join(map(str, one['loc'][1:])) or 'The request'}: {one['msg']}." for one in error.errors()[:5]
    )
    return JSONResponse({"detail": " ".join(problems).encode(errors="replace").decode(), "reason": None}, 422)


async def _not_text(request: Request, error: UnicodeEncodeError) -> JSONResponse:
    return JSONResponse({"detail": "The request holds half a Unicode character.", "reason": None}, 400)
