"""The one Gradio page. Its static text is public, so all that depends on the viewer comes from handlers."""

from typing import Any

import gradio as gr

from portal.accounts.actors import Actor
from portal.context import Portal
from portal.leaderboard.cache import LeaderboardCache
from portal.notices.inbox import unread_count
from portal.reviews.rating import is_reviewer
from portal.setting_up.clock import coming_for_anyone
from portal.submissions.phases import current_or_next, next_milestone, own_phases
from portal.submissions.rules import notices
from portal.web.handlers import Handlers
from portal.web.medvqa015 import announce_endpoints
from portal.web.rendering import render
from portal.web.tabs.about import about_tab
from portal.web.tabs.admin import admin_tab
from portal.web.tabs.leaderboard import leaderboard_tab
from portal.web.tabs.my_submissions import my_submissions_tab
from portal.web.tabs.notices import notices_tab
from portal.web.tabs.review import review_tab
from portal.web.tabs.submit import submit_tab
from portal.web.tabs.team import team_tab

_COUNTDOWN_SECONDS = 15


def build_page(portal: Portal, leaderboards: LeaderboardCache) -> gr.Blocks:
    def header_html(actor: Actor | None) -> str:
        return render("header.html", portal=portal, actor=actor)

    def show_banner(actor: Actor) -> str:
        phases, now = own_phases(portal, actor), portal.now()
        return render(
            "banner.html",
            portal=portal,
            actor=actor,
            coming=coming_for_anyone(portal)
            if portal.is_rehearsal and actor.is_organizer
            else next_milestone(portal, phases),
            is_closed=not current_or_next(phases, now),
            now=now,
            notices=notices(portal),
            unread=unread_count(portal, actor),
        )

    def greet(actor: Actor) -> Any:
        return (
            header_html(actor),
            gr.Tab(visible=is_reviewer(portal, actor)),
            gr.Tab(visible=actor.is_organizer),
        )

    page = gr.Blocks(title=portal.challenge.config.name, analytics_enabled=False, fill_width=True)
    with page:
        handlers = Handlers(portal, leaderboards, page)
        header = gr.HTML(header_html(None), js_on_load=None)
        handlers.forms([page.load, gr.Timer(_COUNTDOWN_SECONDS).tick], show_banner)
        with gr.Tabs():
            leaderboard_tab(portal)
            submit_tab(handlers)
            my_submissions_tab(handlers)
            team_tab(handlers)
            notices_tab(handlers)
            about_tab(handlers)
            review = review_tab()
            admin = admin_tab(handlers)
        if portal.settings.old_client:
            announce_endpoints()
        handlers.on([page.load], greet, outputs=[header, review, admin]).then(
            None, js=render("back_to_set_up.js")
        )
    return page
