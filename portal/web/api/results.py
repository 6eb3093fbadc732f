"""Rankings."""

from fastapi import APIRouter, Request, Response
from pydantic import TypeAdapter

from portal.accounts.actors import VISITOR
from portal.results.leaderboard import Leaderboard, leaderboard
from portal.web.api.calls import Here, Id, cacheable

router = APIRouter(tags=["results"])
_BOARD = TypeAdapter(Leaderboard)


@router.get("/tasks/{task}/leaderboard", response_model=Leaderboard)
def get_leaderboard(portal: Here, task: Id, request: Request) -> Response:
    """The public ranking: each team's best entry."""
    return cacheable(request, _BOARD.dump_json(leaderboard(portal, VISITOR, task)), "application/json")
