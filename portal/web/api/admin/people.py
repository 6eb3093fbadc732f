"""Registrations and teams."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from evaluator.challenge.rules import Deadline
from portal.accounts.moves import move_member
from portal.accounts.papers import remove_paper
from portal.accounts.registration import Decision, Registrant, decide, registrants
from portal.submissions.team_decisions import (
    TeamView,
    all_teams,
    disqualify,
    extend_deadline,
    grant_runs,
    take_extension_back,
)
from portal.web.api.calls import AfterRelease, Caller, Id, ThisPortal

router = APIRouter()


class RegistrationDecision(BaseModel):
    decision: Decision


class Grant(BaseModel):
    task: int
    runs: int = Field(1, ge=-1000, le=1000, description="Below 0, unused ones are taken back")


class Extension(AfterRelease):
    phase: str
    until: Deadline | None = Field(description="null takes the extension back")


class Disqualification(BaseModel):
    reason: str | None = Field(max_length=1000, description="null reinstates the team")


class Member(BaseModel):
    user: str
    joins: bool


@router.get("/registrations")
def list_registrations(portal: ThisPortal, actor: Caller) -> list[Registrant]:
    return registrants(portal, actor)


@router.post("/registrations/{user}")
def post_decision(portal: ThisPortal, actor: Caller, user: Id, given: RegistrationDecision) -> None:
    decide(portal, actor, user, given.decision)


@router.get("/teams")
def list_teams(portal: ThisPortal, actor: Caller) -> list[TeamView]:
    return all_teams(portal, actor)


@router.post("/teams/{team}/runs")
def post_grant(portal: ThisPortal, actor: Caller, team: Id, grant: Grant) -> None:
    """Extra runs, which are used once the quota is."""
    grant_runs(portal, actor, team, task=grant.task, runs=grant.runs)


@router.post("/teams/{team}/deadline")
def post_extension(portal: ThisPortal, actor: Caller, team: Id, extension: Extension) -> None:
    if extension.until is None:
        take_extension_back(portal, actor, team, phase=extension.phase)
    else:
        extend_deadline(
            portal,
            actor,
            team,
            phase=extension.phase,
            until=extension.until,
            after_release=extension.after_release,
        )


@router.post("/teams/{team}/disqualification")
def post_disqualification(portal: ThisPortal, actor: Caller, team: Id, given: Disqualification) -> None:
    disqualify(portal, actor, team, reason=given.reason)


@router.post("/teams/{team}/members")
def post_member(portal: ThisPortal, actor: Caller, team: Id, member: Member) -> None:
    move_member(portal, actor, team, user=member.user, joins=member.joins)


@router.post("/teams/{team}/paper/remove")
def post_paper_removal(portal: ThisPortal, actor: Caller, team: Id) -> None:
    remove_paper(portal, actor, team)
