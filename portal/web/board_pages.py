"""The board as a plain page. The Leaderboard tab shows the same HTML."""

from functools import partial
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError, MedVQAError
from evaluator.ranking.figures import Figure
from evaluator.reliance.measure import RELIANCE
from portal.accounts.papers import papers
from portal.context import Portal
from portal.leaderboard.across_tasks import models_by_tasks
from portal.leaderboard.cache import LeaderboardCache
from portal.leaderboard.figures import certainty_figures, cost_figures, model_figures, reliance_figures
from portal.leaderboard.model import Leaderboard
from portal.leaderboard.public import PublicResults
from portal.leaderboard.tracks import all_tracks
from portal.rates import TooOften
from portal.web.api.calls import Id, Leaderboards, ThisPortal, made_once
from portal.web.board_views import PageView, Section, Shown, count_search
from portal.web.refusals import problem_page
from portal.web.rendering import render

router = APIRouter(include_in_schema=False)
_ROWS_A_PAGE = 25
# The ranking's table has room for these, whatever else it holds.
_ALWAYS_SHOWN_COLUMNS = 3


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
        return refusal_page(portal, error)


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
        return refusal_page(portal, error)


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


def board_html(portal: Portal, leaderboards: LeaderboardCache, task: int) -> bytes:
    """What the tab shows of a task by default."""
    results = leaderboards.results(task)
    return results.part("default page", lambda: _board(portal, portal.task(task), results, PageView(), True))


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

    figures = draw() if view.label else results.part(("figures", exact.release, view.phase), draw)
    all_papers = papers(portal)
    sections = _sections(
        task, board, figures, has_papers=any(row.team_id in all_papers for row in board.rows)
    )
    labels = sorted({row.label for row in (board.all_rows if shown.release else shown.live.entries)} - {""})
    stale = []
    if view.section not in sections:
        stale.append("This board has no such section, so its ranking is shown.")
    if view.sort not in ("", "team", "date", RELIANCE, *board.columns):
        stale.append(f"This board has no column “{view.sort}” to sort by.")
    if view.label not in ("", *labels):
        stale.append(f"No submission here has the label “{view.label}”.")
    if page < view.page:
        stale.append(f"There is no page {view.page}, so the last is shown.")
    return render(
        "board/board.html",
        sections=sections,
        section=view.section if view.section in sections else "ranking",
        stale=stale,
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
        papers=all_papers,
        view=view,
        files=urlencode(
            exact.model_dump(exclude={"page", "section"}, exclude_defaults=True) | {"show": view.show}
        ),
        bare=bare,
        rows=shown.rows[(page - 1) * _ROWS_A_PAGE :][:_ROWS_A_PAGE],
        found=len(shown.rows),
        page=page,
        pages=pages,
        labels=labels,
        licences=sorted({row.model.licence for row in board.all_rows if row.model} - {""}),
        **figures,
    ).encode()


def _sections(
    task: Task, board: Leaderboard, figures: dict[str, list[Figure]], *, has_papers: bool
) -> dict[Section, str]:
    """The titles of those that have something to show."""
    sections: list[tuple[Section, str, object]] = [
        ("ranking", "Ranking", True),
        ("scores", "All scores", len(board.columns) > _ALWAYS_SHOWN_COLUMNS),
        ("groups", "Groups", any(row.by_group for row in board.all_rows)),
        ("certainty", "Certainty", figures["figures"] or board.schemes),
        ("image", "Use of the image", task.has_reliance and board.all_rows),
        ("cost", "Cost", figures["cost_figures"]),
        ("progress", "Size and progress", figures["model_figures"]),
        ("papers", "Papers", has_papers),
    ]
    return {name: title for name, title, has_content in sections if has_content}


def refusal_page(portal: Portal, error: MedVQAError) -> Response:
    return problem_page(portal, 429 if isinstance(error, TooOften) else 404, str(error))
