"""Models behind an API."""

from fastapi import APIRouter
from pydantic import BaseModel

from portal.api_types import Receipt
from portal.endpoints.entering import (
    EnteredEndpoint,
    NewEndpoint,
    add_endpoint,
    entered_endpoints,
    set_budget,
)
from portal.endpoints.settings import Dollars
from portal.web.api.calls import Caller, Id, ThisPortal

router = APIRouter()


class Budget(BaseModel):
    budget_usd: Dollars


@router.post("/tasks/{task}/endpoints")
def post_endpoint(portal: ThisPortal, actor: Caller, task: Id, new: NewEndpoint) -> Receipt:
    """Enter a model behind an OpenAI-compatible API. The splits that you allow are sent to it."""
    return add_endpoint(portal, actor, task, new)


@router.get("/tasks/{task}/endpoints")
def get_endpoints(portal: ThisPortal, actor: Caller, task: Id) -> list[EnteredEndpoint]:
    return entered_endpoints(portal, actor, task)


@router.post("/submissions/{submission}/budget")
def post_budget(portal: ThisPortal, actor: Caller, submission: Id, budget: Budget) -> None:
    """Change an endpoint's budget, and let its run go on if it is held."""
    set_budget(portal, actor, submission, budget.budget_usd)
