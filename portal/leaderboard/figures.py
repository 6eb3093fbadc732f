"""A board's figures."""

from evaluator.ranking.figures import (
    MOST_PICTURED,
    Figure,
    Point,
    heat_map,
    only_some,
    ranking_figures,
    reliance_plot,
)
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
