"""A submission's own page: its scores, its card, and a comparison with another."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse
from pydantic import Field

from evaluator.errors import MedVQAError
from evaluator.ranking.figures import Point, interval_plot
from evaluator.ranking.uncertainty import LEVEL
from portal.accounts.papers import papers
from portal.leaderboard.figures import cost_figures
from portal.leaderboard.model import Leaderboard
from portal.leaderboard.public import PublicResults
from portal.leaderboard.snapshots import Snapshot
from portal.web.api.calls import Id, Leaderboards, ThisPortal
from portal.web.board_pages import refusal_page
from portal.web.board_views import PageView, count_search, submission_named
from portal.web.model_links import offers_eval_results
from portal.web.panes import Address
from portal.web.rendering import render

router = APIRouter(include_in_schema=False)


class EntryView(PageView):
    """With the view of the board that the reader came from."""

    against: str = Field("", max_length=300)


@router.get("/entries/{entry}")
def get_entry(
    portal: ThisPortal,
    leaderboards: Leaderboards,
    address: Address,
    entry: Id,
    view: Annotated[EntryView, Query()],
) -> Response:
    try:
        count_search(portal)
        holder = leaderboards.holder_of(entry, view.release or 0)
        board, row = holder.entry(entry)
    except MedVQAError as error:
        return refusal_page(portal, error)
    rows, difference, problem = [row], None, ""
    if view.against.strip():
        try:
            other = submission_named(board, view.against)
            difference = holder.compare(entry, other)
            rows.append(holder.entry(other)[1])
        except MedVQAError as error:
            problem = str(error)
    results, metric = leaderboards.results(board.task), board.rank_by
    release = holder if isinstance(holder, Snapshot) else None
    points = [
        Point(f"{own.team}, no. {own.submission}", own.scores[metric], own.intervals.get(metric))
        for own in rows
    ]
    page = render(
        "board/entry.html",
        config=portal.challenge.config,
        board=board,
        release=release,
        correcting=release and results.correcting(release),
        rows=rows,
        papers=papers(portal),
        is_static=False,
        address=address,
        view=_view_with(view, board, results),
        has_eval_results=offers_eval_results(portal.challenge.config, row),
        level=LEVEL,
        difference=difference,
        problem=problem,
        cost_figures=cost_figures(board, row),
        figure=interval_plot(points, board.titles[metric]) if difference and difference.interval else None,
    )
    return HTMLResponse(page, 404 if problem else 200)


def _view_with(view: EntryView, board: Leaderboard, results: PublicResults) -> EntryView:
    """The view that shows this board, which a link from elsewhere does not name."""
    if board.release:
        return view.model_copy(update={"release": board.release})
    phase = view.phase
    if not phase and results.live().board.phase != board.phase:
        names = (name for name, live in results.boards.items() if live.board.phase == board.phase)
        phase = next(names, "")
    return view.model_copy(update={"phase": phase, "release": 0 if results.final else None})
