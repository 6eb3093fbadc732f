"""A release: all that its pages, comparisons, files and report read. None of it ever changes."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import uuid4

import numpy as np
from pydantic import BaseModel, TypeAdapter
from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.audit.findings import Audit
from evaluator.challenge.config import Config, Task
from evaluator.errors import NotAllowed
from evaluator.ranking.resampling import Draws
from evaluator.ranking.uncertainty import Difference
from portal.leaderboard.building import Contenders
from portal.leaderboard.intervals import Intervals, paired_difference
from portal.leaderboard.model import Leaderboard, LeaderboardRow
from portal.scoring.statistics import item_values, keys_and_cases
from portal.store.files import Files
from portal.store.tables import Release, Score

BOARD = TypeAdapter(Leaderboard)


class Terms(BaseModel):
    """The task's rules, as far as the report states them."""

    title: str
    accepts: list[str]
    total_runs: int
    daily_runs: int
    final_entries: int
    row_noun: str
    is_unofficial: bool


class BestScores(BaseModel):
    """On the public split: each team's best in each metric, from any of its entries."""

    titles: dict[str, str]
    # A team, its origin if it is a baseline, and its scores.
    rows: list[tuple[str, str, dict[str, float]]]


class ExactScores(BaseModel):
    by_metric: dict[str, float]
    by_group: dict[str, Any]


class Details(BaseModel):
    terms: Terms
    public: BestScores
    fingerprint: str = ""
    # By submission, unrounded. Empty, like `statistics`, where format 1 had overwritten them.
    scores: dict[int, ExactScores] = {}
    # The key of its file.
    statistics: str = ""
    audit: Audit | None = None
    corrections: int = 0


@dataclass(frozen=True)
class Released:
    number: int
    created_at: datetime
    # Why it corrects the one before.
    reason: str
    board: Leaderboard


@dataclass(frozen=True)
class Snapshot(Released):
    details: Details
    files: Files

    def entry(self, submission: int) -> tuple[Leaderboard, LeaderboardRow]:
        for row in self.board.all_rows:
            if row.submission == submission:
                return self.board, row
        raise NotAllowed(f"Submission {submission} is not in release {self.number}.")

    def compare(self, one: int, other: int) -> Difference | None:
        first, second = (self.entry(submission)[1].scores[self.board.rank_by] for submission in (one, other))
        return paired_difference(first - second, self._draws(one), self._draws(other))

    def item_values(self) -> Iterator[tuple[LeaderboardRow, str, str, float]]:
        """Each ranked row with each item's key, case and value."""
        if not self.details.statistics:
            return
        with np.load(self.files.path(self.details.statistics)) as stored:
            items = stored["items"].tolist()
            for row in self.board.rows:
                values = stored[f"{row.submission}.items"]
                for at in np.flatnonzero(~np.isnan(values)):
                    yield row, items[at][0], items[at][1], float(values[at])

    def _draws(self, submission: int) -> Draws | None:
        if not self.details.statistics:
            return None
        with np.load(self.files.path(self.details.statistics)) as stored:
            if f"{submission}.draws" not in stored:
                return None
            score, clusters = stored[f"{submission}.score"].tolist()
            return Draws(score, stored[f"{submission}.draws"], int(clusters), stored[f"{submission}.marks"])


def read_snapshot(files: Files, release: Release, config: Config) -> Snapshot:
    board, details = BOARD.validate_python(release.board), Details.model_validate(release.details)
    board = replace(board, release=release.number, phase=config.renamed_phases.get(board.phase, board.phase))
    return Snapshot(release.number, release.created_at, release.reason, board, details, files)


def terms_of(task: Task) -> Terms:
    return Terms(
        title=task.title,
        accepts=list(task.accepts),
        total_runs=task.quota.total,
        daily_runs=task.quota.daily,
        final_entries=task.final_entries,
        row_noun=task.task_kind.row_noun,
        is_unofficial=task.unofficial,
    )


def best_scores(public: Contenders) -> BestScores:
    own: dict[object, list[LeaderboardRow]] = {}
    for position, row in enumerate(public.all_entries()):
        own.setdefault(row.team if row.submission else position, []).append(row)
    rows = []
    for entries in own.values():
        best = {
            name: min(values) if column.direction == "lower" else max(values)
            for name, column in public.blank.columns.items()
            if (values := [row.scores[name] for row in entries if name in row.scores])
        }
        rows.append((entries[0].team, entries[0].marked_source, best))
    return BestScores(titles=public.blank.titles, rows=rows)


def with_statistics(
    details: Details, session: Session, files: Files, board: Leaderboard, resampled: Intervals
) -> Details:
    """It writes the file, which nothing names until the release is stored."""
    edition, rows = resampled.edition, {row.run: row for row in board.all_rows if row.run}
    arrays: dict[str, Any] = {"items": np.array(keys_and_cases(files, edition), dtype=str)}
    for run, row in rows.items():
        arrays[f"{row.submission}.items"] = item_values(files, edition, run)
        if draws := resampled.draws(row):
            parts = {"score": [draws.score, draws.clusters], "draws": draws.values, "marks": draws.marks}
            arrays.update({f"{row.submission}.{name}": part for name, part in parts.items()})
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    key = f"releases/{uuid4().hex}.npz"
    files.put(key, buffer.getvalue())
    stored = session.scalars(select(Score).where(Score.edition_id == edition.id, Score.run_id.in_(rows)))
    scores = {
        rows[exact.run_id].submission: ExactScores(by_metric=exact.by_metric, by_group=exact.by_group)
        for exact in stored
    }
    return details.model_copy(
        update={"fingerprint": edition.fingerprint, "scores": scores, "statistics": key}
    )
