"""Admin's Set-up pane."""

import gradio as gr

from evaluator.benchmarks import PRESETS
from evaluator.kinds import KINDS
from evaluator.metrics import METRICS
from portal.accounts.actors import Actor
from portal.setting_up.checklist import missing
from portal.setting_up.description import digest_of, file_text
from portal.setting_up.imports import ROLES, progress
from portal.setting_up.uploads import tables, uploaded
from portal.web.handlers import Handlers
from portal.web.rendering import render


def set_up_pane(handlers: Handlers, admin: gr.Tab) -> None:
    portal = handlers.portal

    def show_set_up(actor: Actor) -> str:
        return render(
            "admin/set_up.html",
            missing=missing(portal, actor),
            challenge=portal.challenge,
            why_fixed=portal.why_fixed,
            presets=PRESETS,
            kinds=KINDS,
            metrics=METRICS,
        )

    def show_data(actor: Actor) -> str:
        return render(
            "admin/data.html",
            state=progress(portal, actor),
            config=portal.challenge.config,
            files=uploaded(portal),
            tables=tables(portal),
            roles=ROLES,
        )

    def show_texts(actor: Actor) -> str:
        text = file_text(portal, actor)
        return render("admin/texts.html", text=text, digest=digest_of(text), challenge=portal.challenge)

    with gr.Tab("Set-up", elem_id="admin-set-up") as pane:
        # Where it is the only pane, opening Admin opens it.
        opened = [pane.select, *([] if portal.challenge.ready_tasks else [admin.select])]
        handlers.forms(opened, show_set_up)
        handlers.forms(handlers.while_open(pane, 1, within=admin if opened[1:] else None), show_data)
        handlers.forms(opened, show_texts)
