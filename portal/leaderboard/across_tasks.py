"""The table of models by tasks."""

from collections.abc import Sequence
from typing import NamedTuple

from portal.leaderboard.model import Leaderboard, LeaderboardRow


class ModelLine(NamedTuple):
    # Any of its rows, for its name and facts.
    row: LeaderboardRow
    # For each board, its row there.
    cells: list[LeaderboardRow | None]
    # It counts as last in a task that it has skipped.
    mean_rank: float


def models_by_tasks(boards: Sequence[Leaderboard]) -> list[ModelLine]:
    """Best first. A paper's rows and a model that was run here are apart, even under one name."""
    cells_of: dict[tuple[str, str | None], list[LeaderboardRow | None]] = {}
    last_ranks = []
    for position, board in enumerate(boards):
        ranked = [row for row in board.all_rows if row.rank]
        last_ranks.append(len(ranked) + 1 if ranked else None)
        for row in ranked:
            key = row.team.lower(), None if row.submission else row.label
            cells = cells_of.setdefault(key, [None] * len(boards))
            cells[position] = cells[position] or row
    lines = []
    for cells in cells_of.values():
        ranks = [(cell and cell.rank) or last for cell, last in zip(cells, last_ranks, strict=True) if last]
        lines.append(ModelLine(next(filter(None, cells)), cells, sum(ranks) / len(ranks)))
    return sorted(lines, key=lambda line: line.mean_rank)
