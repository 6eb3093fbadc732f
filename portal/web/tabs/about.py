"""The About tab."""

import gradio as gr

from evaluator.errors import MedVQAError
from portal.accounts.actors import Actor
from portal.accounts.registration import require_registered
from portal.context import Portal
from portal.notices.announcements import announcements
from portal.submissions.description import downloads_of
from portal.submissions.phases import own_phases
from portal.web.api.calls import Caller, ThisPortal
from portal.web.panes import pane, router
from portal.web.rendering import render


@router.get("/about")
def show_about(portal: ThisPortal, actor: Caller) -> str:
    config = portal.challenge.config
    rows = [
        (own_phase.name, own_phase.opens, own_phase.closes, own_phase.counts)
        for own_phase in own_phases(portal, actor)
    ]
    return render(
        "about.html",
        config=config,
        rows=rows,
        # A track whose files were not imported is no part of the challenge.
        tasks=[task for task in config.tasks if not (task.track_of and portal.challenge.lacks(task.number))],
        track_name=portal.challenge.track_name,
        schemas={task: tools.schemas for task, tools in portal.sample_tools.items()},
        now=portal.now(),
        announcements=announcements(portal),
        downloads=downloads_of(portal),
        may_download=_may_download(portal, actor),
        account=portal.hub.account,
    )


def _may_download(portal: Portal, actor: Actor) -> bool:
    if actor.is_organizer:
        return True
    try:
        with portal.database.reading() as session:
            require_registered(portal, session, actor)
    except MedVQAError:
        return False
    return True


def about_tab() -> None:
    with gr.Tab("About", id="about", elem_id="about"):
        pane("about")
