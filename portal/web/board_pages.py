"""The board and its entries as plain pages. The Leaderboard tab shows the same HTML."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field

from evaluator.errors import MedVQAError
from evaluator.ranking.figures import Point, interval_plot
from portal.context import Portal
from portal.leaderboard.columns import all_rows, titles
from portal.leaderboard.figures import certainty_figures
from portal.leaderboard.public import PublicResults
from portal.rates import TooOften
from portal.web.api.calls import Id, Leaderboards, ThisPortal, made_once
from portal.web.refusals import problem_page
from portal.web.rendering import render

router = APIRouter(include_in_schema=False)
_ROWS_A_PAGE = 100


class View(BaseModel):
    model_config = ConfigDict(frozen=True)

    # 0 is the public split. By default the latest release is shown, once there is one.
    release: int | None = Field(None, ge=0)
    show: Literal["best", "all"] = "best"
    search: str = Field("", max_length=100)
    label: str = Field("", max_length=100)
    sort: str = Field("", max_length=100)
    page: int = Field(1, ge=1, le=10**6)
    # Only what goes inside the tab.
    bare: bool = False

    def query(self, **changes: object) -> str:
        changed = self.model_copy(update={"bare": False, "page": 1} | changes)
        return urlencode(changed.model_dump(exclude_defaults=True))


@router.get("/board/all")
def get_all_tasks(portal: ThisPortal, leaderboards: Leaderboards, bare: bool = False) -> Response:
    config, tasks = portal.challenge.config, portal.challenge.ready_tasks
    return HTMLResponse(
        render("board/all.html", config=config, tasks=tasks, schemes=leaderboards.over_tasks, bare=bare)
    )


@router.get("/board/{task}")
async def get_board(
    portal: ThisPortal, leaderboards: Leaderboards, task: Id, view: Annotated[View, Query()], request: Request
) -> Response:
    try:
        standings = leaderboards.standings(task)
        return await made_once(
            request, standings, view, lambda: _board(portal, standings, view).encode(), "text/html"
        )
    except MedVQAError as error:
        return _refusal(portal, error)


@router.get("/entries/{entry}")
def get_entry(portal: ThisPortal, leaderboards: Leaderboards, entry: Id, against: int = 0) -> Response:
    try:
        _count(portal)
        standings, row = leaderboards.entry(entry)
        rows = [row, *([leaderboards.entry(against)[1]] if against else [])]
        difference = leaderboards.compare(entry, against) if against else None
    except MedVQAError as error:
        return _refusal(portal, error)
    task, metric = portal.task(standings.board.task), standings.board.rank_by
    points = [Point(f"{r.team}, {r.submission}", r.scores[metric], r.intervals.get(metric)) for r in rows]
    return HTMLResponse(
        render(
            "board/entry.html",
            config=portal.challenge.config,
            task=task,
            board=standings.board,
            rows=rows,
            difference=difference,
            figure=interval_plot(points, titles(task, standings.board)[metric])
            if difference and difference.interval
            else None,
        )
    )


def _board(portal: Portal, standings: PublicResults, view: View) -> str:
    if view.query(page=view.page):
        _count(portal)
    task = portal.task(standings.board.task)
    number = len(standings.releases) if view.release is None else view.release
    release = standings.release(number) if number else None
    board = release.board if release else standings.board
    every = standings.entries if view.show == "all" and not release else all_rows(board)
    search = view.search.strip().casefold()
    rows = [r for r in every if search in f"{r.team} {r.method}".casefold() and view.label in ("", r.label)]
    if view.sort == "team":
        rows.sort(key=lambda row: row.team.casefold())
    elif view.sort == "date":
        rows.sort(key=lambda row: -(row.submission or 0))
    elif view.sort:
        sign = 1 if any(m.name == view.sort and m.direction == "lower" for m in task.scorers) else -1
        rows.sort(key=lambda row: (view.sort not in row.scores, sign * row.scores.get(view.sort, 0)))
    return render(
        "board/board.html",
        config=portal.challenge.config,
        tasks=portal.challenge.ready_tasks,
        task=task,
        board=board,
        release=release,
        releases=standings.releases,
        view=view,
        bare=view.bare,
        rows=rows[(view.page - 1) * _ROWS_A_PAGE :][:_ROWS_A_PAGE],
        pages=-(-len(rows) // _ROWS_A_PAGE),
        labels=sorted({row.label for row in standings.entries} - {""}),
        figures=certainty_figures(task, board),
    )


def _count(portal: Portal) -> None:
    """Behind a proxy all visitors look alike, so they share this. The plain board never counts."""
    portal.rates.count("600/minute", "searches and comparisons", "everyone")


def _refusal(portal: Portal, error: MedVQAError) -> Response:
    return problem_page(portal, 429 if isinstance(error, TooOften) else 404, str(error))
