"""Adds intervals, rank intervals and paired tests to a ranking."""

import math
from dataclasses import dataclass, replace

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.items import Split
from evaluator.metrics.base import Metric, sign_of
from evaluator.ranking.figures import MOST_PICTURED
from evaluator.ranking.resampling import LEAST_CLUSTERS, Draws, Resampler
from evaluator.ranking.schemes import compare_schemes
from evaluator.ranking.uncertainty import LEVEL, Interval, contest, score_interval
from evaluator.scoring.assessment import unpack_statistics
from portal.leaderboard.entries import DECIMALS
from portal.leaderboard.model import Leaderboard, LeaderboardRow
from portal.store.files import Files, statistics_key


@dataclass(frozen=True)
class _Resampled:
    intervals: dict[str, Interval]
    # Of the ranking metric.
    draws: Draws | None
    written: int


class Certainty:
    """For one version of a split. Each run is resampled once."""

    def __init__(self, challenge: Challenge, files: Files, task: Task, split: Split) -> None:
        self.checksum = challenge.checksum(task.number, split)
        self._files, self._task = files, task
        items = sorted(challenge.items(task.number, split), key=lambda item: item.key)
        self._resampler = Resampler([item.unit for item in items])
        self._unit = (
            "pairs of prompts" if task.is_generation else "clusters" if items[0].cluster else "images"
        )
        self._runs: dict[int, _Resampled] = {}

    def knows(self, row: LeaderboardRow) -> bool:
        if row.run is None or row.is_outdated:
            return True
        # Scoring again may add a metric, or bring back a lost file.
        return row.run in self._runs and self._runs[row.run].written == self._written(row.run)

    def draws(self, row: LeaderboardRow) -> Draws | None:
        """It computes nothing."""
        return self._runs[row.run].draws if row.run in self._runs and not row.is_outdated else None

    def with_intervals(self, row: LeaderboardRow) -> LeaderboardRow:
        if row.run is None or row.is_outdated:
            return row
        if not self.knows(row):
            self._runs[row.run] = self._resample(row.run)
        return replace(row, intervals=self._runs[row.run].intervals)

    def judge(self, board: Leaderboard) -> Leaderboard:
        rows = [self.with_intervals(row) for row in board.rows]
        placed = [row for row in rows if row.rank]
        # Ranked rows come first, so a position among them is a position in `rows`.
        draws = [own for row in placed if (own := self.draws(row))]
        losses = {
            metric.title: {
                row.team: row.scores[metric.name] * sign_of(metric.direction)
                for row in placed
                if metric.name in row.scores
            }
            for metric in sorted(self._task.scorers, key=lambda metric: metric.name != board.rank_by)
        }
        board = replace(
            board,
            baselines=tuple(map(self.with_intervals, board.baselines)),
            unit=self._unit,
            units=self._resampler.clusters,
            schemes=compare_schemes([row.team for row in placed], losses),
        )
        if len(draws) < len(placed) or not (found := contest(draws, sign=self._task.sign)):
            return replace(board, rows=tuple(rows), caveat=self._caveat(draws) if placed else "")
        for position, row in enumerate(placed):
            rows[position] = replace(
                row,
                rank_interval=found.rank_intervals[position],
                p_first=round(float(found.p_first[position]), 3),
                separable_from_first=None if row.rank == 1 else bool(found.p_values[0, position] < LEVEL),
            )
        return replace(
            board,
            rows=tuple(rows),
            rank_shares=found.rank_shares[:MOST_PICTURED, :MOST_PICTURED].round(3).tolist(),
            p_values=found.p_values[:MOST_PICTURED, :MOST_PICTURED].round(4).tolist(),
        )

    def _caveat(self, draws: list[Draws]) -> str:
        if draws and (count := min(own.clusters for own in draws)) < LEAST_CLUSTERS:
            return (
                f"Too little data for intervals: the score rests on {count} {self._unit}, and they need "
                f"{LEAST_CLUSTERS}. Small differences mean nothing here."
            )
        if any(m.name == self._task.rank_by and isinstance(m, Metric) for m in self._task.scorers):
            return "The statistics of some entries are missing. Organizers can score them again."
        return "This metric compares whole sets, and resampling biases it, so it has no interval."

    def _written(self, run: int) -> int:
        try:
            return self._files.path(statistics_key(run, self.checksum)).stat().st_mtime_ns
        except FileNotFoundError:
            return 0

    def _resample(self, run: int) -> _Resampled:
        written = self._written(run)
        statistics = (
            unpack_statistics(self._files.path(statistics_key(run, self.checksum))) if written else {}
        )
        intervals, ranking = {}, None
        for metric in self._task.scorers:
            if isinstance(metric, Metric) and metric.name in statistics:
                draws = self._resampler.draw(statistics[metric.name], metric.value)
                if interval := score_interval(draws, is_share=metric.reads == "text"):
                    intervals[metric.name] = outwards(interval)
                ranking = draws if metric.name == self._task.rank_by else ranking
        return _Resampled(intervals, ranking, written)


def outwards(interval: Interval) -> Interval:
    """Rounded so that it never narrows, least of all to nothing."""
    scale = 10**DECIMALS
    return math.floor(interval[0] * scale) / scale, math.ceil(interval[1] * scale) / scale
