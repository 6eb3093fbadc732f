"""Who the caller is, and their keys."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from portal.accounts.keys import KeyView, Role, create_key, own_keys, revoke_key
from portal.api_types import Me
from portal.web.api.calls import Caller, Id, ThisPortal

router = APIRouter(tags=["account"])


class NewKey(BaseModel):
    label: str = Field("", max_length=60)
    role: Role = "participant"


class Secret(BaseModel):
    key: str


@router.get("/me")
def get_me(actor: Caller) -> Me:
    """Whose key or session this is."""
    actor.require_user()
    return Me(name=actor.name, is_organizer=actor.is_organizer)


@router.get("/keys")
def list_keys(portal: ThisPortal, actor: Caller) -> list[KeyView]:
    return own_keys(portal, actor)


@router.post("/keys")
def make_key(portal: ThisPortal, actor: Caller, new: NewKey) -> Secret:
    """Needs a browser's session. The key is shown this once."""
    return Secret(key=create_key(portal, actor, label=new.label, role=new.role))


@router.post("/keys/{key}/revoke")
def revoke(portal: ThisPortal, actor: Caller, key: Id) -> None:
    revoke_key(portal, actor, key)
