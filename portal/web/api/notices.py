"""The caller's notices, and where else they are sent."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from portal.notices.destinations import (
    Destinations,
    Kind,
    add_destination,
    confirm_destination,
    destinations,
    remove_destination,
)
from portal.notices.inbox import NoticeView, mark_read, own_notices
from portal.web.api.calls import Caller, Id, ThisPortal

router = APIRouter(tags=["notices"])


class Read(BaseModel):
    up_to: int = Field(ge=0, description="The id of the last one that was read")


class NewDestination(BaseModel):
    kind: Kind = Field(description="mail and webhook are anyone's own. The others are for organizers.")
    address: str = Field(max_length=1000)


class Confirmation(BaseModel):
    code: str = Field(max_length=100)


@router.get("/notices")
def list_notices(portal: ThisPortal, actor: Caller) -> list[NoticeView]:
    return own_notices(portal, actor)


@router.post("/notices/read")
def post_read(portal: ThisPortal, actor: Caller, read: Read) -> None:
    mark_read(portal, actor, read.up_to)


@router.get("/destinations")
def list_destinations(portal: ThisPortal, actor: Caller) -> Destinations:
    return destinations(portal, actor)


@router.post("/destinations")
def post_destination(portal: ThisPortal, actor: Caller, new: NewDestination) -> None:
    add_destination(portal, actor, new.kind, new.address)


@router.post("/destinations/{destination}/confirm")
def post_confirmation(portal: ThisPortal, actor: Caller, destination: Id, given: Confirmation) -> None:
    """With the code that an email address was sent. Until then it gets no notice."""
    confirm_destination(portal, actor, destination, given.code)


@router.post("/destinations/{destination}/remove")
def post_destination_removal(portal: ThisPortal, actor: Caller, destination: Id) -> None:
    remove_destination(portal, actor, destination)
