"""The Leaderboard tab."""

import gradio as gr
from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from evaluator.errors import InputError, MedVQAError, NotAllowed
from portal.context import Portal
from portal.web.api.calls import Leaderboards, ThisPortal
from portal.web.board_pages import all_tasks_page, all_tracks_page, board_html, board_page
from portal.web.board_views import PageView
from portal.web.panes import pane, router
from portal.web.rendering import notice, render


@router.get("/board")
async def show_board(portal: ThisPortal, leaderboards: Leaderboards, request: Request) -> Response:
    """An address that was mistyped, or is of another challenge, leads to the first board, and says so."""
    asked, first = dict(request.query_params), next((t.number for t in portal.challenge.ready_tasks), 1)
    if asked.get("task") == "all":
        return all_tasks_page(portal, leaderboards, bare=True)
    try:
        if asked.get("task") == "tracks":
            return all_tracks_page(portal, leaderboards, int(asked.get("of", first)), bare=True)
        task, view = int(asked.get("task", first)), PageView.model_validate(asked)
        return await board_page(portal, leaderboards, task, view, request, bare=True)
    except (ValueError, NotAllowed, InputError) as error:
        reason = str(error) if isinstance(error, MedVQAError) else "That address names no board."
    warning = notice("warning", f"{reason} The first board is shown instead.")
    return HTMLResponse(warning.encode() + await run_in_threadpool(board_html, portal, leaderboards, first))


def leaderboard_tab(portal: Portal) -> None:
    with gr.Tab("Leaderboard", id="leaderboard", elem_id="leaderboard"):
        if portal.challenge.ready_tasks:
            pane(
                "board",
                every=5,
                on="moved",
                values="...Object.fromEntries(new URLSearchParams(location.search))",
            )
        else:
            gr.HTML(render("not_open.html"), js_on_load=None)
