"""The rows and columns in which a board is shown."""

from collections.abc import Sequence

from evaluator.challenge.config import Task
from evaluator.metrics.base import sign_of
from portal.leaderboard.model import Leaderboard, LeaderboardRow

_RATED = {"expert_realism": "Realism (experts)", "expert_utility": "Utility (experts)"}


def all_rows(board: Leaderboard) -> list[LeaderboardRow]:
    """Teams and baselines together, best first."""
    sign = sign_of(board.direction)
    return sorted(
        (*board.rows, *board.baselines), key=lambda row: (row.is_outdated, sign * row.scores[board.rank_by])
    )


def titles(task: Task, board: Leaderboard) -> dict[str, str]:
    """Of the board's metrics, the ranking one first. A release may hold some that the task has dropped."""
    known = {metric.name: metric.title for metric in task.scorers} | _RATED
    names = [board.rank_by, *known, *(name for row in board.rows for name in row.scores)]
    rows = (*board.rows, *board.baselines)
    return {n: known.get(n, n) for n in names if n == board.rank_by or any(n in row.scores for row in rows)}


def breakdowns(rows: Sequence[LeaderboardRow]) -> dict[str, list[str]]:
    """The groups of each dimension."""
    found: dict[str, set[str]] = {}
    for row in rows:
        for dimension, groups in row.by_group.items():
            found.setdefault(dimension, set()).update(groups)
    return {dimension: sorted(groups) for dimension, groups in found.items() if groups}
