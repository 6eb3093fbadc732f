"""The Notices tab."""

import gradio as gr

from portal.notices.destinations import destinations
from portal.notices.inbox import own_notices
from portal.web.api.calls import Caller, ThisPortal
from portal.web.panes import pane, router
from portal.web.rendering import render


@router.get("/notices")
def show_notices(portal: ThisPortal, actor: Caller) -> str:
    return render(
        "notices.html",
        actor=actor,
        notices=own_notices(portal, actor),
        places=destinations(portal, actor),
    )


def notices_tab() -> None:
    with gr.Tab("Notices", id="notices", elem_id="notices"):
        pane("notices", every=5)
