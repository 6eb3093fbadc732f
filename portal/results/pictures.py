"""A board's figures."""

from collections.abc import Sequence

from evaluator.challenge.config import Task
from evaluator.ranking.figures import MOST_PICTURED, Figure, Point, heat_map, ranking_figures
from portal.results.leaderboard import Leaderboard, Row
from portal.store.tables import Source

_RATED = {"expert_realism": "Realism (experts)", "expert_utility": "Utility (experts)"}


def all_rows(board: Leaderboard) -> list[Row]:
    """Teams and baselines together, best first."""
    sign = -1 if board.direction == "higher" else 1
    return sorted(
        (*board.rows, *board.baselines), key=lambda row: (row.is_outdated, sign * row.scores[board.rank_by])
    )


def titles(task: Task, board: Leaderboard) -> dict[str, str]:
    """Of the board's metrics, the ranking one first. A release may hold some that the task has dropped."""
    known = {metric.name: metric.title for metric in task.scorers} | _RATED
    names = [board.rank_by, *known, *(name for row in board.rows for name in row.scores)]
    rows = (*board.rows, *board.baselines)
    return {n: known.get(n, n) for n in names if n == board.rank_by or any(n in row.scores for row in rows)}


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


def breakdowns(rows: Sequence[Row]) -> dict[str, list[str]]:
    """The groups of each dimension."""
    found: dict[str, set[str]] = {}
    for row in rows:
        for dimension, groups in row.by_group.items():
            found.setdefault(dimension, set()).update(groups)
    return {dimension: sorted(groups) for dimension, groups in found.items() if groups}


def _pictured(board: Leaderboard) -> list[Row]:
    return [row for row in all_rows(board) if not row.is_outdated and row.source != Source.REPORTED]
