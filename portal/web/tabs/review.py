"""The Review tab. It is the same page for everyone; the images come from the API."""

import gradio as gr

from portal.web.rendering import render


def review_tab() -> gr.Tab:
    tab = gr.Tab("Review", visible=False, elem_id="review")
    with tab:
        gr.HTML(render("review.html"), js_on_load=render("review.js"))
    return tab
