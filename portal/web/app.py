"""The web application: our routes on FastAPI, with Gradio's page mounted below them."""

import gradio as gr
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import OperationalError
from starlette.middleware.sessions import SessionMiddleware

from evaluator.errors import MedVQAError
from portal.accounts.sessions import LIFETIME
from portal.context import Portal
from portal.distribution import VERSION
from portal.leaderboard.cache import LeaderboardCache
from portal.queue.leases import DatabaseQueue
from portal.web import (
    api_page,
    board_pages,
    entry_page,
    mistakes_page,
    model_links,
    own_pages,
    panes,
    readings_page,
    trajectory_page,
)
from portal.web.api import api_routes
from portal.web.durable import Durable
from portal.web.guard import Guard
from portal.web.medvqa015 import old_client_routes
from portal.web.page import build_page
from portal.web.refusals import name_the_field, refuse, refuse_half_a_character, refuse_if_disk_full
from portal.web.rendering import STYLE
from portal.web.repeats import Repeats
from portal.web.sign_in import sign_in_routes
from portal.web.visitors import VisitorLimit


def create_app(
    portal: Portal, leaderboards: LeaderboardCache, queue: DatabaseQueue, *, session_secret: str
) -> FastAPI:
    settings = portal.settings
    app = FastAPI(
        title="medvqa-portal",
        version=VERSION,
        openapi_url="/api/v1/openapi.json",
        docs_url=None,
        redoc_url=None,
        exception_handlers={
            MedVQAError: refuse,
            RequestValidationError: name_the_field,
            OSError: refuse_if_disk_full,
            OperationalError: refuse_if_disk_full,
            UnicodeEncodeError: refuse_half_a_character,
        },
    )

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    app.state.portal, app.state.leaderboards, app.state.queue = portal, leaderboards, queue
    app.include_router(board_pages.router)
    app.include_router(entry_page.router)
    app.include_router(own_pages.router)
    app.include_router(model_links.router)
    app.include_router(mistakes_page.router)
    app.include_router(readings_page.router)
    app.include_router(trajectory_page.router)
    app.include_router(api_page.router)
    app.include_router(panes.router)
    # With the prefix given here, FastAPI does not build each route twice, which takes 0.3 s.
    app.include_router(api_routes(), prefix="/api/v1")
    app.include_router(sign_in_routes(portal))
    if settings.old_client:
        app.include_router(old_client_routes())
    # Inside Durable, so that a repeated request waits for the storage too.
    app.add_middleware(Repeats)
    if portal.backups:
        app.add_middleware(Durable, backups=portal.backups)
    app.add_middleware(VisitorLimit, portal=portal)
    app.add_middleware(
        SessionMiddleware,
        secret_key=session_secret,
        session_cookie="medvqa_session",
        max_age=int(LIFETIME.total_seconds()),
        same_site="none" if settings.space_host else "lax",
        https_only=(settings.url or "").startswith("https:"),
    )
    app.add_middleware(Guard, public_url=settings.url, has_old_client=settings.old_client)
    mount_page(app, portal)
    return app


def mount_page(app: FastAPI, portal: Portal) -> None:
    app.state.page = build_page(portal)
    gr.mount_gradio_app(
        app,
        app.state.page,
        "/",
        theme=_theme(),
        css=STYLE,
        head=panes.HEAD,
        footer_links=[],
        ssr_mode=False,
        show_error=False,
        run_history=False,
        enable_monitoring=False,
        mcp_server=False,
    )


def _theme() -> gr.themes.Base:
    """Gradio's own shades of teal have too little contrast."""
    theme = gr.themes.Base(primary_hue="teal", neutral_hue="slate", font=["system-ui", "sans-serif"])
    return theme.set(
        button_primary_background_fill="*primary_700",
        button_primary_background_fill_dark="*primary_700",
        button_primary_background_fill_hover="*primary_800",
        button_primary_background_fill_hover_dark="*primary_800",
    )
