"""The About tab."""

import gradio as gr

from portal.accounts.actors import Actor
from portal.submissions.description import downloads_of
from portal.submissions.phases import own_phases
from portal.submissions.rules import announcements
from portal.web.handlers import Handlers
from portal.web.rendering import render


def about_tab(handlers: Handlers) -> None:
    portal = handlers.portal

    def show_about(actor: Actor) -> tuple[str, str]:
        config = portal.challenge.config
        rows = [(one.name, one.opens, one.closes, one.counts) for one in own_phases(portal, actor)]
        return config.about, render(
            "about.html",
            config=config,
            rows=rows,
            now=portal.now(),
            announcements=announcements(portal),
            downloads=downloads_of(portal),
            account=portal.hub.account,
        )

    with gr.Tab("About", elem_id="about") as tab:
        handlers.on([tab.select], show_about, outputs=[gr.Markdown(), gr.HTML(js_on_load=None)])
