"""Who is behind a team, and where its method is written up. All of it is public."""

import re
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import select

from evaluator.errors import InputError
from evaluator.repos import DOI
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.accounts.notifying import notify_team
from portal.accounts.teams import team_of
from portal.context import Portal
from portal.store.tables import Team

_LONGEST_LINK = 500


class Paper(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")

    authors: str = Field("", max_length=500)
    title: str = Field("", max_length=300)
    url: str = Field("", description="A web address, a DOI or an arXiv number")
    summary: str = Field("", max_length=2000)


def describe_paper(portal: Portal, actor: Actor, paper: Paper) -> None:
    actor.require_user()
    described = paper.model_copy(update={"url": _as_link(paper.url)}).model_dump(exclude_defaults=True)
    with portal.database.transaction() as session:
        team = team_of(session, actor)
        if team.paper != described:
            notify_team(portal, session, actor, team.id, "changed what the results say of your team's paper")
        team.paper = described
    portal.signals.results_changed.send()


def _as_link(typed: str) -> str:
    """It becomes a link on a public page, so it must be a web address."""
    if len(typed) > _LONGEST_LINK:
        raise InputError(f"The paper's link may have {_LONGEST_LINK} characters.")
    if not typed or re.fullmatch(r"https?://[^\s/]\S*", typed, re.IGNORECASE):
        return typed
    if doi := re.fullmatch(rf"(?:doi:?\s*)?({DOI})", typed, re.IGNORECASE):
        return f"https://doi.org/{quote(doi[1], safe='/():;')}"
    if preprint := re.fullmatch(r"(?:arxiv:?\s*)?(\d{4}\.\d{4,5}(v\d+)?)", typed, re.IGNORECASE):
        return f"https://arxiv.org/abs/{preprint[1]}"
    if re.fullmatch(r"([\w-]+\.)+[a-z]{2,}/\S*", typed, re.IGNORECASE):
        return f"https://{typed}"
    raise InputError(
        f"{typed[:100]!r} is not a link to a paper. Give a web address, or a DOI such as 10.1000/182."
    )


def remove_paper(portal: Portal, actor: Actor, team: int) -> None:
    with organizing(portal, actor, "paper removed") as action:
        if found := action.session.get(Team, team):
            if found.paper:
                notify_team(portal, action.session, actor, team, "taken your team's paper off the results")
            found.paper, action.detail = {}, found.name


def papers(portal: Portal) -> dict[int | None, Paper]:
    """By team."""
    with portal.database.reading() as session:
        found = session.execute(
            select(Team.id, Team.paper).where(Team.paper != {}, Team.disqualified_for == "")
        )
        return {team: Paper(**paper) for team, paper in found}
