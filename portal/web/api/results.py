"""Rankings. They are public, and the same for everyone."""

from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import TypeAdapter

from evaluator.ranking.schemes import Schemes
from evaluator.ranking.uncertainty import Difference
from portal.exports.leaderboard_csv import board_csv
from portal.leaderboard.model import Leaderboard
from portal.leaderboard.public import PublicResults
from portal.leaderboard.snapshots import BOARD, Released
from portal.web.api.calls import Id, Leaderboards, ThisPortal, made_once
from portal.web.board_views import RELEASE_HELP, ListedRow, Shown, View

router = APIRouter(tags=["results"])
_ROWS, _RELEASES = TypeAdapter(list[ListedRow]), TypeAdapter(list[Released])
_JSON = "application/json"


class _All(View):
    show: Literal["best", "all"] = "all"


@router.get("/tasks/{task}/leaderboard", response_model=Leaderboard)
async def get_leaderboard(
    leaderboards: Leaderboards,
    task: Id,
    request: Request,
    phase: Annotated[str, Query(max_length=60)] = "",
    release: Annotated[int | None, Query(ge=0, description=RELEASE_HELP)] = None,
) -> Response:
    """The board as its page has it: the final results, or until then the public split's."""
    results = leaderboards.results(task)
    board = _board_of(results, View(phase=phase, release=release))
    key = ("json", phase, board.release)
    return await made_once(request, results, key, partial(BOARD.dump_json, board), _JSON)


@router.get("/tasks/{task}/leaderboard.csv")
async def get_table(
    portal: ThisPortal, leaderboards: Leaderboards, task: Id, request: Request, view: Annotated[View, Query()]
) -> Response:
    """The board as a table, with the rows and the order that its page has for the same parameters."""
    results = leaderboards.results(task)

    def make() -> bytes:
        shown = Shown.of(portal, results, view)
        return board_csv(shown.board, shown.rows)

    response = await made_once(request, results, ("csv", view), make, "text/csv")
    board = _board_of(results, view)
    name = f"release-{board.release}" if board.release else board.split
    response.headers["Content-Disposition"] = f'inline; filename="task-{task}-{name}.csv"'
    return response


@router.get("/tasks/{task}/entries", response_model=list[ListedRow])
async def get_entries(
    portal: ThisPortal, leaderboards: Leaderboards, task: Id, request: Request, view: Annotated[_All, Query()]
) -> Response:
    """The same as JSON. By default it has all submissions on the public split, ranked among each other."""
    results = leaderboards.results(task)

    def make() -> bytes:
        return _ROWS.dump_json(Shown.of(portal, results, view).listed())

    return await made_once(request, results, ("entries", view), make, _JSON)


@router.get("/tasks/{task}/releases", response_model=list[Released])
async def get_releases(leaderboards: Leaderboards, task: Id, request: Request) -> Response:
    """The final results. Of the releases of one phase the last holds; those before it have been corrected."""
    results = leaderboards.results(task)
    shown = [
        Released(release.number, release.created_at, release.reason, release.board)
        for release in results.releases
    ]
    return await made_once(request, results, "releases", partial(_RELEASES.dump_json, shown), _JSON)


@router.get("/entries/{entry}/against/{other}")
def get_comparison(leaderboards: Leaderboards, entry: Id, other: Id, release: int = 0) -> Difference | None:
    """The paired difference in the ranking metric, on the public split or with `release` in that release."""
    return leaderboards.holder_of(entry, release).compare(entry, other)


@router.get("/ranking")
def get_ranking_over_tasks(leaderboards: Leaderboards) -> Schemes | None:
    """The teams by their mean rank over the tasks."""
    return leaderboards.over_tasks


def _board_of(results: PublicResults, view: View) -> Leaderboard:
    number = view.release_in(results)
    return results.release(number).board if number else results.live(view.phase).board
