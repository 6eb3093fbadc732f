"""A board's figures."""

from collections.abc import Sequence
from datetime import datetime

from evaluator.errors import first_few
from evaluator.metrics.base import sign_of
from evaluator.ranking.figures import (
    MOST_PICTURED,
    Figure,
    Point,
    heat_map,
    only_some,
    ranking_figures,
    reliance_plot,
)
from evaluator.ranking.trends import cost_plot, progress_plot, size_plot
from portal.entrants import entrant_of
from portal.leaderboard.model import Leaderboard, LeaderboardRow, breakdowns

_MOST_POINTS = 100


def certainty_figures(board: Leaderboard) -> list[Figure]:
    points = [
        Point(row.team, row.scores[board.rank_by], row.intervals.get(board.rank_by), row.is_baseline)
        for row in _pictured(board)
    ]
    return ranking_figures(points, board.titles[board.rank_by], board.rank_shares, board.p_values)


def reliance_figures(board: Leaderboard) -> list[Figure]:
    metric = board.scored_by
    points = [
        (Point(row.team, own.value, own.interval, row.is_baseline), row.scores[metric])
        for row in _pictured(board)[:_MOST_POINTS]
        if (own := row.image_reliance) and metric in row.scores
    ]
    note = only_some(_MOST_POINTS, len(_pictured(board)))
    return [reliance_plot(points, board.titles[metric], note)] if points else []


def model_figures(board: Leaderboard, entries: Sequence[LeaderboardRow]) -> list[Figure]:
    """`entries` are all submissions, since a model that has led may have been bettered by its next commit."""
    if not board.ranks_models:
        return []
    metric, sign = board.rank_by, sign_of(board.direction)
    sized = [
        (Point(row.team, row.scores[metric], None, is_baseline=row.submission is None), row.model.parameters)
        for row in board.all_rows
        if row.rank and row.model and row.model.parameters
    ]
    entered = sorted(
        (row.accepted_at, row.team, row.scores[metric]) for row in entries if row.rank and row.accepted_at
    )
    records: list[tuple[Point, datetime]] = []
    for accepted_at, name, score in entered:
        if not records or sign * score < sign * records[-1][0].score:
            records.append((Point(name, score, None), accepted_at))
    figures = [size_plot(sized, board.titles[metric])] if len(sized) > 1 else []
    return [*figures, progress_plot(records, board.titles[metric])] if len(entered) > 1 else figures


def cost_figures(board: Leaderboard, own: LeaderboardRow | None = None) -> list[Figure]:
    """Seconds and dollars each have their plot. `own` is marked, and need not be among the board's rows."""
    rows = [row for row in _pictured(board)[:_MOST_POINTS] if not own or row.submission != own.submission]
    costs = [
        (Point(row.team, row.scores[board.rank_by], None, is_baseline=row is own), row.card.cost)
        for row in board.in_order([*rows, *filter(None, [own])])
        if row.card and row.card.cost and board.rank_by in row.scores
    ]
    timed = [(point, cost.seconds) for point, cost in costs if cost.seconds]
    priced = [(point, 1000 * cost.usd) for point, cost in costs if cost.usd]
    devices = sorted({cost.device for _, cost in costs} - {""})
    plots = (
        ("seconds", "Seconds a question, at most", timed, f" They ran on: {first_few(devices)}."),
        ("price", "Dollars for a thousand questions", priced, ""),
    )
    figures = []
    for name, title, entries, note in plots:
        has_own = any(point.is_baseline for point, _ in entries)
        if len(entries) > 1 and (has_own or not own):
            note += " The hollow mark is this submission." if has_own else ""
            figures.append(cost_plot(entries, board.titles[board.rank_by], name=name, title=title, note=note))
    return figures


def heat_maps(board: Leaderboard) -> list[Figure]:
    rows, metric = _pictured(board)[:MOST_PICTURED], board.titles[board.rank_by]
    return [
        heat_map(
            [row.team for row in rows],
            [row.by_group.get(dimension, {}) for row in rows],
            f"{metric} by {dimension.replace('_', ' ')}.{only_some(len(rows), len(_pictured(board)))}",
            name=f"groups-{number}",
        )
        for number, dimension in enumerate(breakdowns(rows), start=1)
    ]


def _pictured(board: Leaderboard) -> list[LeaderboardRow]:
    return [row for row in board.all_rows if entrant_of(row.source).has_predictions]
