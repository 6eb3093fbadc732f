"""The About tab."""

import gradio as gr

from portal.web.handlers import Handlers
from portal.web.rendering import render


def about_tab(handlers: Handlers) -> None:
    config = handlers.portal.challenge.config
    with gr.Tab("About", elem_id="about"):
        gr.Markdown(config.about)
        gr.HTML(render("about.html", config=config), js_on_load=None)
