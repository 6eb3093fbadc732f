"""The board and its entries as plain pages. The Leaderboard tab shows the same HTML."""

from functools import partial
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError, MedVQAError
from evaluator.ranking.figures import Figure, Point, interval_plot
from evaluator.ranking.uncertainty import LEVEL
from portal.accounts.papers import papers
from portal.context import Portal
from portal.leaderboard.across_tasks import models_by_tasks
from portal.leaderboard.cache import LeaderboardCache
from portal.leaderboard.figures import certainty_figures, cost_figures, model_figures, reliance_figures
from portal.leaderboard.public import PublicResults
from portal.leaderboard.snapshots import Snapshot
from portal.leaderboard.tracks import all_tracks
from portal.rates import TooOften
from portal.web.api.calls import Id, Leaderboards, ThisPortal, made_once
from portal.web.board_views import PageView, Shown, count_search
from portal.web.model_links import offers_eval_results
from portal.web.panes import Address
from portal.web.refusals import problem_page
from portal.web.rendering import render

router = APIRouter(include_in_schema=False)
_ROWS_A_PAGE = 100


@router.get("/board/all")
def get_all_tasks(portal: ThisPortal, leaderboards: Leaderboards) -> Response:
    return all_tasks_page(portal, leaderboards, bare=False)


@router.get("/board/tracks")
def get_all_tracks(
    portal: ThisPortal, leaderboards: Leaderboards, of: Annotated[int, Query()] = 1
) -> Response:
    try:
        return all_tracks_page(portal, leaderboards, of, bare=False)
    except MedVQAError as error:
        return _refusal(portal, error)


@router.get("/board/{task}")
async def get_board(
    portal: ThisPortal,
    leaderboards: Leaderboards,
    task: Id,
    view: Annotated[PageView, Query()],
    request: Request,
) -> Response:
    try:
        return await board_page(portal, leaderboards, task, view, request, bare=False)
    except MedVQAError as error:
        return _refusal(portal, error)


def all_tasks_page(portal: Portal, leaderboards: LeaderboardCache, *, bare: bool) -> Response:
    """`bare` gives only what goes inside the tab."""
    config, tasks = portal.challenge.config, portal.challenge.ready_tasks
    mains = [task for task in tasks if not task.track_of]
    results = [leaderboards.results(task.number) for task in mains] if config.ranks_models else []
    boards = [own.headline for own in results if own.boards]
    return HTMLResponse(
        render(
            "board/all.html",
            config=config,
            tasks=tasks,
            schemes=leaderboards.over_tasks,
            boards=boards,
            lines=models_by_tasks(boards),
            bare=bare,
        )
    )


def all_tracks_page(portal: Portal, leaderboards: LeaderboardCache, task: int, *, bare: bool) -> Response:
    challenge = portal.challenge
    tracks = _open_tracks(challenge, task)
    results = {number: leaderboards.results(number) for number in tracks}
    boards = {number: own.live("").board for number, own in results.items() if own.boards}
    if not boards:
        raise InputError(f"No track of task {task} is open yet.")
    board, left_out = all_tracks(challenge, boards)
    return HTMLResponse(
        render(
            "board/tracks.html",
            config=challenge.config,
            tasks=challenge.ready_tasks,
            main=challenge.config.tracks_of(task)[0],
            tracks=tracks,
            board=board,
            left_out=left_out,
            bare=bare,
        )
    )


def _open_tracks(challenge: Challenge, task: int) -> dict[int, str]:
    """Their names, by task."""
    tracks = (track for track in challenge.config.tracks_of(task) if not challenge.lacks(track.number))
    return {track.number: challenge.track_name(track.number) or "images" for track in tracks}


async def board_page(
    portal: Portal, leaderboards: LeaderboardCache, task: int, view: PageView, request: Request, *, bare: bool
) -> Response:
    results = leaderboards.results(task)
    make = partial(_board, portal, portal.task(task), results, view, bare)
    return await made_once(request, results, (view, bare), make, "text/html")


@router.get("/entries/{entry}")
def get_entry(
    portal: ThisPortal,
    leaderboards: Leaderboards,
    address: Address,
    entry: Id,
    against: int = 0,
    release: int = 0,
) -> Response:
    try:
        count_search(portal)
        holder = leaderboards.holder_of(entry, release)
        board, row = holder.entry(entry)
        difference = holder.compare(entry, against) if against else None
        rows = [row, *([holder.entry(against)[1]] if against else [])]
    except MedVQAError as error:
        return _refusal(portal, error)
    metric, shown_release = board.rank_by, holder if isinstance(holder, Snapshot) else None
    points = [Point(f"{r.team}, no. {r.submission}", r.scores[metric], r.intervals.get(metric)) for r in rows]
    return HTMLResponse(
        render(
            "board/entry.html",
            config=portal.challenge.config,
            board=board,
            release=shown_release,
            correcting=shown_release and leaderboards.results(board.task).correcting(shown_release),
            rows=rows,
            papers=papers(portal),
            is_static=False,
            address=address,
            has_eval_results=offers_eval_results(portal.challenge.config, row),
            level=LEVEL,
            difference=difference,
            cost_figures=cost_figures(board, row),
            figure=interval_plot(points, board.titles[metric])
            if difference and difference.interval
            else None,
        )
    )


def _board(portal: Portal, task: Task, results: PublicResults, view: PageView, bare: bool) -> bytes:
    exact = view.model_copy(update={"release": view.release_in(results)})
    if view.page > 1:
        count_search(portal)
    shown = Shown.of(portal, results, exact)
    board, pages = shown.board, -(-len(shown.rows) // _ROWS_A_PAGE)
    page = min(view.page, max(pages, 1))

    def draw() -> dict[str, list[Figure]]:
        return {
            "figures": certainty_figures(board),
            "cost_figures": cost_figures(board),
            "reliance_figures": reliance_figures(board),
            "model_figures": model_figures(
                board, board.rows if shown.release or view.label else shown.live.entries
            ),
        }

    return render(
        "board/board.html",
        config=portal.challenge.config,
        tasks=portal.challenge.ready_tasks,
        task=task,
        main=portal.challenge.config.task(task.main_number),
        tracks=_open_tracks(portal.challenge, task.number),
        board=board,
        release=shown.release,
        releases=results.releases,
        phases=results.distinct_boards,
        live=shown.live,
        papers=papers(portal),
        view=view,
        files=urlencode(exact.model_dump(exclude={"page"}, exclude_defaults=True) | {"show": view.show}),
        bare=bare,
        rows=shown.rows[(page - 1) * _ROWS_A_PAGE :][:_ROWS_A_PAGE],
        found=len(shown.rows),
        page=page,
        pages=pages,
        labels=sorted({r.label for r in (board.all_rows if shown.release else shown.live.entries)} - {""}),
        licences=sorted({row.model.licence for row in board.all_rows if row.model} - {""}),
        **(draw() if view.label else results.part(("figures", exact.release, view.phase), draw)),
    ).encode()


def _refusal(portal: Portal, error: MedVQAError) -> Response:
    return problem_page(portal, 429 if isinstance(error, TooOften) else 404, str(error))
