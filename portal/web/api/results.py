"""Rankings. They are public, and the same for everyone."""

from functools import partial

from fastapi import APIRouter, Request, Response
from pydantic import TypeAdapter

from evaluator.ranking.schemes import Schemes
from evaluator.ranking.uncertainty import Difference
from portal.exports.leaderboard_csv import board_csv
from portal.leaderboard.model import Leaderboard, LeaderboardRow
from portal.leaderboard.releases import BOARD, Released
from portal.web.api.calls import Id, Leaderboards, made_once

router = APIRouter(tags=["results"])
_ROWS, _RELEASES = TypeAdapter(list[LeaderboardRow]), TypeAdapter(list[Released])
_JSON = "application/json"


@router.get("/tasks/{task}/leaderboard", response_model=Leaderboard)
async def get_leaderboard(leaderboards: Leaderboards, task: Id, request: Request) -> Response:
    """Each team's best entry on the public split."""
    standings = leaderboards.standings(task)
    return await made_once(request, standings, "json", partial(BOARD.dump_json, standings.board), _JSON)


@router.get("/tasks/{task}/leaderboard.csv")
async def get_table(leaderboards: Leaderboards, task: Id, request: Request, release: int = 0) -> Response:
    """The same as a table, or with `release` that release."""
    standings = leaderboards.standings(task)
    board = standings.release(release).board if release else standings.board
    return await made_once(request, standings, ("csv", release), partial(board_csv, board), "text/csv")


@router.get("/tasks/{task}/entries", response_model=list[LeaderboardRow])
async def get_entries(leaderboards: Leaderboards, task: Id, request: Request) -> Response:
    """All entries, ranked among each other."""
    standings = leaderboards.standings(task)
    return await made_once(request, standings, "entries", partial(_ROWS.dump_json, standings.entries), _JSON)


@router.get("/tasks/{task}/releases", response_model=list[Released])
async def get_releases(leaderboards: Leaderboards, task: Id, request: Request) -> Response:
    """The final results. The last release holds; those before it have been corrected."""
    standings = leaderboards.standings(task)
    return await made_once(
        request, standings, "releases", partial(_RELEASES.dump_json, standings.releases), _JSON
    )


@router.get("/entries/{entry}/against/{other}")
def get_comparison(leaderboards: Leaderboards, entry: Id, other: Id) -> Difference | None:
    """The paired difference in the ranking metric, on the public split."""
    return leaderboards.compare(entry, other)


@router.get("/ranking")
def get_ranking_over_tasks(leaderboards: Leaderboards) -> Schemes | None:
    """The teams by their mean rank over the tasks."""
    return leaderboards.over_tasks
