"""Admin's Set-up pane."""

import gradio as gr

from evaluator.benchmarks import PRESETS
from evaluator.kinds import KINDS
from evaluator.metrics.descriptions import DESCRIPTIONS
from portal.setting_up.checklist import missing, missing_on_server
from portal.setting_up.description import digest_of, file_text
from portal.setting_up.headers import NO_COLUMN
from portal.setting_up.imports import progress
from portal.setting_up.uploads import tables, uploaded
from portal.web.api.calls import Caller, ThisPortal
from portal.web.panes import pane, router
from portal.web.rendering import render
from portal.web.wording import CONTROLS, ROLES


@router.get("/set-up")
def show_set_up(portal: ThisPortal, actor: Caller) -> str:
    return render(
        "admin/set_up.html",
        missing=missing(portal, actor),
        on_server=missing_on_server(portal, actor),
        challenge=portal.challenge,
        why_fixed=portal.mode.why_fixed,
        presets=PRESETS,
        kinds=KINDS,
        descriptions=DESCRIPTIONS.values(),
    )


@router.get("/data")
def show_data(portal: ThisPortal, actor: Caller) -> str:
    return render(
        "admin/data.html",
        state=progress(portal, actor),
        config=portal.challenge.config,
        files=uploaded(portal),
        tables=tables(portal),
        roles=ROLES,
        labels={control.name.lower(): label for control, label in CONTROLS.items()},
        no_column=NO_COLUMN,
        challenge=portal.challenge,
    )


@router.get("/texts")
def show_texts(portal: ThisPortal, actor: Caller) -> str:
    text = file_text(portal, actor)
    return render("admin/texts.html", text=text, digest=digest_of(text), challenge=portal.challenge)


def set_up_tab() -> None:
    with gr.Tab("Set-up", id="set-up", elem_id="admin-set-up"):
        pane("set-up")
        pane("data", every=1)
        pane("texts")
