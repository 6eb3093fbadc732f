"""A ranking as a CSV file."""

from collections.abc import Sequence
from dataclasses import astuple, fields

from evaluator.challenge.rules import in_utc
from evaluator.reliance.measure import Reliance
from evaluator.tables.sheets import as_csv
from portal.entrants.facts import ModelFacts
from portal.leaderboard.model import Leaderboard, LeaderboardRow

RELIANCE_COLUMNS = ("reliance", "reliance_low", "reliance_high", "reliance_verdict")
_MODEL_COLUMNS = (*(field.name for field in fields(ModelFacts)), "entered_by", "api_version", "refusals")


def reliance_cells(found: Reliance | None) -> tuple[object, ...]:
    return (found.value, *found.interval, found.verdict) if found else (None,) * len(RELIANCE_COLUMNS)


def _model_cells(row: LeaderboardRow) -> tuple[object, ...]:
    return *astuple(row.model or ModelFacts()), row.entered_by, row.api_version, row.refusals


def board_csv(board: Leaderboard, rows: Sequence[LeaderboardRow] | None = None) -> bytes:
    """The scores come in the page's order."""
    others = [name for name in board.columns if name != board.rank_by]
    header = [
        *("rank", "team", board.rank_by, "score_low", "score_high", "rank_low", "rank_high"),
        *("separable_from_first", "p_first", *RELIANCE_COLUMNS, *others),
        *(
            "source",
            "submission",
            "commit",
            "submitted",
            "run_seconds",
            "label",
            "baseline",
            "outdated",
            "late",
        ),
        *("task", "split", "phase", "release"),
        *(_MODEL_COLUMNS if board.ranks_models else ()),
        *(["rated_submission"] if board.rating_columns else []),
    ]
    return as_csv(
        header,
        (
            [
                *(row.rank, row.team, row.scores.get(board.rank_by)),
                *row.intervals.get(board.rank_by, (None, None)),
                *(row.rank_interval or (None, None)),
                *(row.separable_from_first, row.p_first, *reliance_cells(row.image_reliance)),
                *map(row.figures.get, others),
                *(row.source, row.submission, row.commit, row.accepted_at and in_utc(row.accepted_at)),
                *(row.run_seconds, row.label, row.is_baseline, row.is_outdated, row.is_late),
                *(board.task, board.split, board.phase, board.release),
                *(_model_cells(row) if board.ranks_models else ()),
                *([row.rated_submission] if board.rating_columns else []),
            ]
            for row in (board.all_rows if rows is None else rows)
        ),
    )
