"""The Review tab."""

from typing import Annotated

import gradio as gr
from fastapi import Query

from portal.reviews.rating import next_sheet
from portal.web.api.calls import Caller, ThisPortal
from portal.web.panes import pane, router
from portal.web.rendering import render


@router.get("/review")
def show_review(portal: ThisPortal, actor: Caller, back: Annotated[int | None, Query(ge=0)] = None) -> str:
    return render("review.html", sheet=next_sheet(portal, actor, back))


def review_tab() -> gr.Tab:
    tab = gr.Tab("Review", id="review", visible=False, elem_id="review")
    with tab:
        pane("review", every=None)
    return tab
