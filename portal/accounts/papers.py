"""Who is behind a team, and where its method is written up. All of it is public."""

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import select

from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.accounts.teams import team_of
from portal.context import Portal
from portal.store.tables import Team


class Paper(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")

    authors: str = Field("", max_length=500)
    title: str = Field("", max_length=300)
    url: str = Field("", max_length=500, pattern=r"^(https?://[^\s/]\S*)?$")
    summary: str = Field("", max_length=2000)


def describe_paper(portal: Portal, actor: Actor, paper: Paper) -> None:
    with portal.database.transaction() as session:
        team_of(session, actor).paper = paper.model_dump(exclude_defaults=True)
    portal.signals.results_changed.send()


def remove_paper(portal: Portal, actor: Actor, team: int) -> None:
    with organizing(portal, actor, "paper removed") as action:
        if found := action.session.get(Team, team):
            found.paper, action.detail = {}, found.name


def papers(portal: Portal) -> dict[int | None, Paper]:
    """By team."""
    with portal.database.reading() as session:
        found = session.execute(
            select(Team.id, Team.paper).where(Team.paper != {}, Team.disqualified_for == "")
        )
        return {team: Paper(**paper) for team, paper in found}
