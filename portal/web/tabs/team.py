"""The Team tab, which is also where people register."""

import gradio as gr

from portal.accounts.actors import Actor
from portal.accounts.papers import Paper, papers
from portal.accounts.registration import digest_of, own_registration
from portal.accounts.teams import own_team
from portal.web.handlers import Handlers
from portal.web.rendering import render


def team_tab(handlers: Handlers) -> None:
    portal = handlers.portal

    def show_team(actor: Actor) -> str:
        team, rules = own_team(portal, actor), portal.challenge.config.registration
        return render(
            "team.html",
            paper=papers(portal).get(team.id) or Paper(),
            read=digest_of(rules.agreement),
            team=team,
            rules=rules,
            own=own_registration(portal, actor),
            now=portal.now(),
        )

    with gr.Tab("Team", elem_id="team") as tab:
        handlers.forms(handlers.while_open(tab, 5), show_team)
