"""Rankings. They are public, and the same for everyone."""

from functools import partial

from fastapi import APIRouter, Request, Response
from pydantic import TypeAdapter

from evaluator.ranking.schemes import Schemes
from evaluator.ranking.uncertainty import Difference
from portal.exports.leaderboard_csv import board_csv
from portal.leaderboard.model import Leaderboard, LeaderboardRow
from portal.leaderboard.snapshots import BOARD, Released
from portal.web.api.calls import Id, Leaderboards, made_once

router = APIRouter(tags=["results"])
_ROWS, _RELEASES = TypeAdapter(list[LeaderboardRow]), TypeAdapter(list[Released])
_JSON = "application/json"


@router.get("/tasks/{task}/leaderboard", response_model=Leaderboard)
async def get_leaderboard(
    leaderboards: Leaderboards, task: Id, request: Request, phase: str = ""
) -> Response:
    """Each team's best entry on a phase's public split; by default the latest that has any."""
    results = leaderboards.results(task)
    make = partial(BOARD.dump_json, results.live(phase).board)
    return await made_once(request, results, ("json", phase), make, _JSON)


@router.get("/tasks/{task}/leaderboard.csv")
async def get_table(
    leaderboards: Leaderboards, task: Id, request: Request, release: int = 0, phase: str = ""
) -> Response:
    """The same as a table, or with `release` that release."""
    results = leaderboards.results(task)
    board = results.release(release).board if release else results.live(phase).board
    return await made_once(request, results, ("csv", release, phase), partial(board_csv, board), "text/csv")


@router.get("/tasks/{task}/entries", response_model=list[LeaderboardRow])
async def get_entries(leaderboards: Leaderboards, task: Id, request: Request, phase: str = "") -> Response:
    """All entries of a board, ranked among each other."""
    results = leaderboards.results(task)
    make = partial(_ROWS.dump_json, results.live(phase).entries)
    return await made_once(request, results, ("entries", phase), make, _JSON)


@router.get("/tasks/{task}/releases", response_model=list[Released])
async def get_releases(leaderboards: Leaderboards, task: Id, request: Request) -> Response:
    """The final results. Of the releases of one phase the last holds; those before it have been corrected."""
    results = leaderboards.results(task)
    shown = [Released(one.number, one.created_at, one.reason, one.board) for one in results.releases]
    return await made_once(request, results, "releases", partial(_RELEASES.dump_json, shown), _JSON)


@router.get("/entries/{entry}/against/{other}")
def get_comparison(leaderboards: Leaderboards, entry: Id, other: Id, release: int = 0) -> Difference | None:
    """The paired difference in the ranking metric, on the public split or with `release` in that release."""
    return leaderboards.holder_of(entry, release).compare(entry, other)


@router.get("/ranking")
def get_ranking_over_tasks(leaderboards: Leaderboards) -> Schemes | None:
    """The teams by their mean rank over the tasks."""
    return leaderboards.over_tasks
