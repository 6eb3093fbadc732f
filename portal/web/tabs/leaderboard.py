"""The Leaderboard tab."""

import gradio as gr

from portal.accounts.actors import Actor
from portal.results.leaderboard import leaderboard
from portal.web.handlers import Handlers, task_picker
from portal.web.rendering import render


def leaderboard_tab(handlers: Handlers) -> None:
    portal = handlers.portal

    def show_leaderboard(actor: Actor, task: int) -> str:
        board = leaderboard(portal, actor, task)
        return render("leaderboard.html", board=board, task=portal.challenge.config.task(task))

    with gr.Tab("Leaderboard", elem_id="leaderboard") as tab:
        task = task_picker(portal)
        handlers.live([*handlers.while_open(tab, 5, at_first=True), task.change], show_leaderboard, [task])
