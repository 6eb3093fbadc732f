"""The board and its entries as plain pages. The Leaderboard tab shows the same HTML."""

from math import inf
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field

from evaluator.challenge.config import Task
from evaluator.errors import MedVQAError
from evaluator.metrics.reliance import RELIANCE
from evaluator.ranking.figures import Point, interval_plot
from portal.accounts.papers import papers
from portal.context import Portal
from portal.leaderboard.figures import certainty_figures, reliance_figures
from portal.leaderboard.public import PublicResults
from portal.leaderboard.snapshots import Snapshot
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
    phase: str = Field("", max_length=60)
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
        results = leaderboards.results(task)
        return await made_once(
            request,
            results,
            view,
            lambda: _board(portal, portal.task(task), results, view).encode(),
            "text/html",
        )
    except MedVQAError as error:
        return _refusal(portal, error)


@router.get("/entries/{entry}")
def get_entry(
    portal: ThisPortal, leaderboards: Leaderboards, entry: Id, against: int = 0, release: int = 0
) -> Response:
    try:
        _count(portal)
        holder = leaderboards.holder_of(entry, release)
        board, row = holder.entry(entry)
        difference = holder.compare(entry, against) if against else None
        rows = [row, *([holder.entry(against)[1]] if against else [])]
    except MedVQAError as error:
        return _refusal(portal, error)
    metric = board.rank_by
    points = [Point(f"{r.team}, {r.submission}", r.scores[metric], r.intervals.get(metric)) for r in rows]
    return HTMLResponse(
        render(
            "board/entry.html",
            config=portal.challenge.config,
            board=board,
            release=holder if isinstance(holder, Snapshot) else None,
            rows=rows,
            papers=papers(portal),
            is_static=False,
            difference=difference,
            figure=interval_plot(points, board.titles[metric])
            if difference and difference.interval
            else None,
        )
    )


def _board(portal: Portal, task: Task, results: PublicResults, view: View) -> str:
    if view.query(page=view.page):
        _count(portal)
    live = results.live(view.phase)
    release = results.release(view.release) if view.release else None
    if view.release is None and not view.phase:
        release = results.final
    board = release.board if release else live.labelled(view.label)
    every = live.entries if view.show == "all" and not release else board.all_rows
    search = view.search.strip().casefold()
    rows = [r for r in every if search in f"{r.team} {r.method}".casefold() and view.label in ("", r.label)]
    if view.sort == "team":
        rows.sort(key=lambda row: row.team.casefold())
    elif view.sort == "date":
        rows.sort(key=lambda row: -(row.submission or 0))
    elif view.sort == RELIANCE:
        rows.sort(key=lambda row: -row.image_reliance.value if row.image_reliance else inf)
    elif view.sort:
        sign = 1 if view.sort in board.columns and board.columns[view.sort].direction == "lower" else -1
        rows.sort(key=lambda row: (view.sort not in row.scores, sign * row.scores.get(view.sort, 0)))
    return render(
        "board/board.html",
        config=portal.challenge.config,
        tasks=portal.challenge.ready_tasks,
        task=task,
        board=board,
        release=release,
        releases=results.releases,
        phases=results.distinct_boards,
        live=live,
        papers=papers(portal),
        view=view,
        bare=view.bare,
        rows=rows[(view.page - 1) * _ROWS_A_PAGE :][:_ROWS_A_PAGE],
        pages=-(-len(rows) // _ROWS_A_PAGE),
        labels=sorted({row.label for row in (board.all_rows if release else live.entries)} - {""}),
        figures=certainty_figures(board),
        reliance_figures=reliance_figures(board),
    )


def _count(portal: Portal) -> None:
    """Behind a proxy all visitors look alike, so they share this. The plain board never counts."""
    portal.rates.count("600/minute", "searches and comparisons", "everyone")


def _refusal(portal: Portal, error: MedVQAError) -> Response:
    return problem_page(portal, 429 if isinstance(error, TooOften) else 404, str(error))
