"""The Team tab, which is also where people register."""

import gradio as gr

from portal.accounts.papers import Paper, papers
from portal.accounts.registration import digest_of, own_registration
from portal.accounts.teams import own_team
from portal.web.api.calls import Caller, ThisPortal
from portal.web.panes import pane, router
from portal.web.rendering import render


@router.get("/team")
def show_team(portal: ThisPortal, actor: Caller) -> str:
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


def team_tab() -> None:
    with gr.Tab("Team", id="team", elem_id="team"):
        pane("team", every=5)
