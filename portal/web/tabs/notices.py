"""The Notices tab."""

import gradio as gr

from portal.accounts.actors import Actor
from portal.notices.destinations import destinations
from portal.notices.inbox import own_notices
from portal.web.handlers import Handlers
from portal.web.rendering import render


def notices_tab(handlers: Handlers) -> None:
    portal = handlers.portal

    def show_notices(actor: Actor) -> str:
        return render(
            "notices.html",
            actor=actor,
            notices=own_notices(portal, actor),
            places=destinations(portal, actor),
        )

    with gr.Tab("Notices", elem_id="notices") as tab:
        handlers.forms(handlers.while_open(tab, 5), show_notices)
