"""The one Gradio page. Its static text is public, so all that depends on the viewer comes from elsewhere."""

from typing import Any

import gradio as gr

from portal.accounts.actors import Actor
from portal.context import Portal
from portal.notices.announcements import banner
from portal.notices.inbox import unread_count
from portal.reviews.rating import is_reviewer
from portal.setting_up.clock import coming_for_anyone
from portal.submissions.phases import current_or_next, next_milestone, own_phases
from portal.web.api.calls import Caller, ThisPortal
from portal.web.handlers import Handlers
from portal.web.medvqa015 import announce_endpoints
from portal.web.panes import pane, router
from portal.web.rendering import render
from portal.web.tabs.about import about_tab
from portal.web.tabs.admin import admin_tab
from portal.web.tabs.leaderboard import leaderboard_tab
from portal.web.tabs.my_submissions import my_submissions_tab
from portal.web.tabs.notices import notices_tab
from portal.web.tabs.review import review_tab
from portal.web.tabs.submit import submit_tab
from portal.web.tabs.team import team_tab

_ASKED_TAB = "() => [new URLSearchParams(location.search).get('tab')]"
_EVERYONES_TABS = "leaderboard", "submit", "mine", "team", "notices", "about"


class _Page(gr.Blocks):
    def run_startup_events(self) -> None:
        """Without Gradio's queue, which no handler uses, and which looks for work 1,000 times a second."""
        self.is_running = True
        self.create_limiter()  # type: ignore[no-untyped-call]


@router.get("/banner")
def show_banner(portal: ThisPortal, actor: Caller) -> str:
    phases, now = own_phases(portal, actor), portal.now()
    return render(
        "banner.html",
        portal=portal,
        actor=actor,
        coming=coming_for_anyone(portal)
        if portal.mode.is_practice and actor.is_organizer
        else next_milestone(portal, phases),
        is_closed=not current_or_next(phases, now),
        now=now,
        notices=banner(portal),
        unread=unread_count(portal, actor),
    )


def build_page(portal: Portal) -> gr.Blocks:
    def greet(actor: Actor, asked: str) -> Any:
        is_open = dict.fromkeys(_EVERYONES_TABS, True)
        is_open |= {"review": is_reviewer(portal, actor), "admin": actor.is_organizer}
        is_refused = not is_open.get(asked or "leaderboard")
        return (
            render("header.html", portal=portal, actor=actor, is_refused=is_refused),
            gr.Tab(visible=is_open["review"]),
            gr.Tab(visible=is_open["admin"]),
        )

    page = _Page(title=portal.challenge.config.name, analytics_enabled=False, fill_width=True)
    with page:
        handlers, asked = Handlers(portal), gr.Textbox(visible=False)
        header = gr.HTML(render("header.html", portal=portal, actor=None, is_refused=False), js_on_load=None)
        gr.HTML(render("messages.html"), js_on_load=None, elem_id="messages")
        pane("banner", every=15)
        with gr.Tabs(overflow_behavior="wrap"):
            leaderboard_tab(portal)
            submit_tab(handlers)
            my_submissions_tab()
            team_tab()
            notices_tab()
            about_tab()
            review = review_tab()
            admin = admin_tab(portal)
        if portal.settings.old_client:
            announce_endpoints()
        handlers.on([page.load], greet, [asked], [header, review, admin], js=_ASKED_TAB)
    return page
