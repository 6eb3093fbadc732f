"""The Leaderboard tab. It fetches the cached board, so that readers cost no handler."""

import gradio as gr

from portal.context import Portal
from portal.web.rendering import render


def leaderboard_tab(portal: Portal) -> None:
    with gr.Tab("Leaderboard", elem_id="leaderboard"):
        if not portal.challenge.ready_tasks:
            gr.HTML(render("not_open.html"), js_on_load=None)
            return
        first = portal.challenge.ready_tasks[0].number
        gr.HTML(f'<div class="mv" data-first="{first}"></div>', js_on_load=render("board/board.js"))
