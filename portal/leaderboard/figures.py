"""A board's figures."""

from evaluator.challenge.config import Task
from evaluator.ranking.figures import MOST_PICTURED, Figure, Point, heat_map, ranking_figures
from portal.leaderboard.columns import all_rows, breakdowns, titles
from portal.leaderboard.model import Leaderboard, LeaderboardRow
from portal.store.tables import Origin


def certainty_figures(task: Task, board: Leaderboard) -> list[Figure]:
    points = [
        Point(row.team, row.scores[board.rank_by], row.intervals.get(board.rank_by), row.is_baseline)
        for row in _pictured(board)
    ]
    return ranking_figures(points, titles(task, board)[board.rank_by], board.rank_shares, board.p_values)


def heat_maps(task: Task, board: Leaderboard) -> list[Figure]:
    rows, metric = _pictured(board)[:MOST_PICTURED], titles(task, board)[board.rank_by]
    return [
        heat_map(
            [row.team for row in rows],
            [row.by_group.get(dimension, {}) for row in rows],
            f"{metric} by {dimension.replace('_', ' ')}.",
            name=f"groups-{number}",
        )
        for number, dimension in enumerate(breakdowns(rows), start=1)
    ]


def _pictured(board: Leaderboard) -> list[LeaderboardRow]:
    return [row for row in all_rows(board) if not row.is_outdated and row.source != Origin.REPORTED]
