"""The Admin tab."""

import gradio as gr

from evaluator.items import Split
from portal.accounts.actors import Actor
from portal.results.history import all_submissions
from portal.web.handlers import Handlers
from portal.web.rendering import render


def admin_tab(handlers: Handlers) -> gr.Tab:
    portal = handlers.portal

    def show_admin(actor: Actor) -> str:
        submissions = all_submissions(portal, actor)
        return render(
            "admin.html", portal=portal, submissions=submissions, splits=(Split.PUBLIC, Split.PRIVATE)
        )

    tab = gr.Tab("Admin", visible=False, elem_id="admin")
    with tab:
        handlers.live(handlers.while_open(tab, 3), show_admin)
    return tab
