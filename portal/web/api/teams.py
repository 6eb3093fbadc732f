"""Registering, and the caller's team."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from portal.accounts.papers import Paper, describe_paper
from portal.accounts.registration import Contact, Registrant, own_registration, register
from portal.accounts.teams import (
    OwnTeam,
    answer_invitation,
    invite,
    leave_team,
    own_team,
    remove_member,
    rename_team,
)
from portal.submissions.phases import choose_phase
from portal.web.api.calls import Caller, Id, ThisPortal

router = APIRouter(tags=["team"])


class Signed(Contact):
    signs: str = Field("", description="The version of the agreement that is accepted, if any")
    read: str = Field("", description="A digest of its text, as the Team tab showed it")


class Name(BaseModel):
    name: str


class Invitee(BaseModel):
    user: str
    withdraw: bool = False


class Teammate(BaseModel):
    user: str


class InvitationReply(BaseModel):
    accept: bool


@router.get("/registration")
def get_registration(portal: ThisPortal, actor: Caller) -> Registrant | None:
    return own_registration(portal, actor)


@router.post("/registration")
def post_registration(portal: ThisPortal, actor: Caller, form: Signed) -> None:
    """Register, mend your details, or sign the agreement."""
    register(portal, actor, form, signs=form.signs, read=form.read)


@router.get("/team")
def get_team(portal: ThisPortal, actor: Caller) -> OwnTeam:
    return own_team(portal, actor)


@router.post("/team")
def rename(portal: ThisPortal, actor: Caller, new: Name) -> None:
    rename_team(portal, actor, new.name)


@router.post("/team/invitations")
def post_invitation(portal: ThisPortal, actor: Caller, invitee: Invitee) -> None:
    invite(portal, actor, invitee.user, withdraw=invitee.withdraw)


@router.post("/teams/{team}/invitation")
def post_answer(portal: ThisPortal, actor: Caller, team: Id, reply: InvitationReply) -> None:
    """Accept or decline that team's invitation."""
    answer_invitation(portal, actor, team, accept=reply.accept)


@router.post("/team/leave")
def leave(portal: ThisPortal, actor: Caller) -> None:
    """The runs that the team has made while you were in it go on counting for you."""
    leave_team(portal, actor)


@router.post("/team/members/remove")
def post_member_removal(portal: ThisPortal, actor: Caller, member: Teammate) -> None:
    """Remove someone who joined after you, and has not submitted for the team."""
    remove_member(portal, actor, member.user)


@router.post("/team/phase")
def post_phase(portal: ThisPortal, actor: Caller, phase: Name) -> None:
    """Where your extension runs into the next phase, choose the one that your team submits to."""
    choose_phase(portal, actor, phase.name)


@router.post("/team/paper")
def post_paper(portal: ThisPortal, actor: Caller, paper: Paper) -> None:
    """Your authors, paper and method, which the results list."""
    describe_paper(portal, actor, paper)
