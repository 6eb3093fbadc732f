"""The Admin tab."""

import gradio as gr

from evaluator.items import Split
from portal.accounts.actors import Actor
from portal.results.history import all_submissions
from portal.results.likeness import copy_reports
from portal.reviews.findings import task_findings
from portal.web.handlers import Handlers
from portal.web.rendering import render


def admin_tab(handlers: Handlers) -> gr.Tab:
    portal = handlers.portal

    def show_admin(actor: Actor) -> str:
        submissions = all_submissions(portal, actor)
        return render(
            "admin.html", portal=portal, submissions=submissions, splits=(Split.PUBLIC, Split.PRIVATE)
        )

    def show_images(actor: Actor) -> str:
        actor.require_organizer()
        tasks = [
            (task, task_findings(portal, actor, task.number), copy_reports(portal, actor, task.number))
            for task in generation
        ]
        return render("admin/images.html", tasks=tasks)

    generation = [task for task in portal.challenge.ready_tasks if task.is_generation]
    tab = gr.Tab("Admin", visible=False, elem_id="admin")
    with tab, gr.Tabs():
        with gr.Tab("Submissions"):
            handlers.live(handlers.while_open(tab, 3), show_admin)
        with gr.Tab("Images", visible=bool(generation)) as images:
            handlers.forms([images.select], show_images)
    return tab
