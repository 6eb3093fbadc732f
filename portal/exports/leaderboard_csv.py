"""A ranking as a CSV file."""

from evaluator.metrics.reliance import Reliance
from evaluator.tables.sheets import as_csv
from portal.leaderboard.model import Leaderboard

RELIANCE_COLUMNS = ("reliance", "reliance_low", "reliance_high", "reliance_verdict")


def reliance_cells(found: Reliance | None) -> tuple[object, ...]:
    return (found.value, *found.interval, found.verdict) if found else (None,) * len(RELIANCE_COLUMNS)


def board_csv(board: Leaderboard) -> bytes:
    rows = [*board.rows, *board.baselines]
    metrics = list(dict.fromkeys([board.rank_by, *(metric for row in rows for metric in row.scores)]))
    header = ["rank", "team", *metrics, "score_low", "score_high", "rank_low", "rank_high", "p_first"]
    return as_csv(
        [
            *header,
            "separable_from_first",
            "baseline",
            "source",
            "label",
            "submission",
            "commit",
            "run_seconds",
            "outdated",
            *RELIANCE_COLUMNS,
            "late",
        ],
        (
            [
                *(row.rank, row.team, *map(row.scores.get, metrics)),
                *row.intervals.get(board.rank_by, (None, None)),
                *(row.rank_interval or (None, None)),
                *(row.p_first, row.separable_from_first, row.is_baseline, row.source, row.label),
                *(row.submission, row.commit, row.run_seconds, row.is_outdated),
                *reliance_cells(row.image_reliance),
                row.is_late,
            ]
            for row in rows
        ),
    )
