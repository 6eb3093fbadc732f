"""Adds intervals, rank intervals and paired tests to a ranking."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial

from evaluator.metrics import METRICS
from evaluator.metrics.base import SetMetric, sign_of
from evaluator.metrics.composed import Summary
from evaluator.ranking.figures import MOST_PICTURED
from evaluator.ranking.resampling import LEAST_CLUSTERS, Draws, Resampler
from evaluator.ranking.schemes import compare_schemes
from evaluator.ranking.uncertainty import (
    LEVEL,
    Difference,
    Interval,
    contest,
    difference,
    ranks_beside,
    score_interval,
)
from evaluator.reliance.measure import RELIANCE
from portal.leaderboard.model import Leaderboard, LeaderboardRow
from portal.scoring.cards import public_card
from portal.scoring.statistics import IntervalsByMetric, keys_and_cases, run_statistics
from portal.store.files import Files, statistics_key
from portal.store.tables import Edition
from portal.submissions.visibility import DECIMALS

_MOST_CARDS_KEPT = 4096


class Intervals:
    """For one edition. A run's intervals are worked out once, and kept with its score."""

    def __init__(
        self,
        files: Files,
        edition: Edition,
        stored: Mapping[int, IntervalsByMetric] | None = None,
        least_group: int = 1,
    ) -> None:
        self.edition, self._files = edition, files
        self._card_of = lru_cache(maxsize=_MOST_CARDS_KEPT)(
            partial(public_card, files, edition, least_group=least_group)
        )
        cases = [case for _, case in keys_and_cases(files, edition)]
        self._resampler = Resampler(cases) if cases else None
        self._intervals, self._draws = dict(stored or {}), dict[int, Draws | None]()
        self.unstored: dict[int, IntervalsByMetric] = {}

    def knows(self, row: LeaderboardRow) -> bool:
        return row.run is None or row.run in self._intervals or not self._has_statistics(row.run)

    def draws(self, row: LeaderboardRow) -> Draws | None:
        """Of the ranking metric."""
        if row.run is not None and row.run not in self._draws and self._has_statistics(row.run):
            self._draws[row.run] = next(
                (draws for _, draws in self._resample(row.run, self.edition.rank_by)), None
            )
        return self._draws.get(row.run or 0)

    def with_intervals(self, row: LeaderboardRow) -> LeaderboardRow:
        if row.run is not None and not self.knows(row):
            self._intervals[row.run] = self.unstored[row.run] = {
                metric.name: outwards(interval)
                for metric, draws in self._resample(row.run)
                if (interval := score_interval(draws, is_share=metric.range == (0, 1)))
            }
        known = self._intervals.get(row.run or 0)
        return replace(row, intervals=row.intervals | known) if known else row

    def with_card(self, row: LeaderboardRow) -> LeaderboardRow:
        """A card is stored before its score, so one that is missing now stays missing."""
        return replace(row, card=self._card_of(row.run)) if row.run else row

    def judge(self, board: Leaderboard) -> Leaderboard:
        rows = [self.with_card(self.with_intervals(row)) for row in board.rows]
        draws = [own for row in rows if (own := self.draws(row))]
        losses = {
            column.title: {
                row.team: row.scores[name] * sign_of(column.direction) for row in rows if name in row.scores
            }
            for name, column in board.columns.items()
            if name in self.edition.metrics and any(name in row.scores for row in rows)
        }
        board = replace(
            board,
            baselines=tuple(self.with_card(self.with_intervals(row)) for row in board.baselines),
            unit=self.edition.case_noun,
            units=self._resampler.clusters if self._resampler else 0,
            schemes=compare_schemes([row.team for row in rows], losses),
        )
        if len(draws) < len(rows) or not (found := contest(draws, sign=sign_of(board.direction))):
            return replace(board, rows=tuple(rows), caveat=self._caveat(draws) if rows else "")
        standings = list(zip(found.rank_intervals, found.p_first.tolist(), strict=True))
        if reported := [row.scores[board.rank_by] for row in board.ranked_reports]:
            standings = ranks_beside(draws, reported, sign=sign_of(board.direction))
        # A paper's figure has no rows to pair, so nothing can be tested against it.
        can_test = rows[0].rank == 1
        for position, (rank_interval, p_first) in enumerate(standings):
            row, is_behind = rows[position], bool(found.p_values[0, position] < LEVEL)
            rows[position] = replace(
                row,
                rank_interval=rank_interval,
                p_first=round(p_first, 3),
                separable_from_first=is_behind if can_test and row.rank != 1 else None,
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
                f"Too little data for intervals: the score rests on {count} {self.edition.case_noun}, and "
                f"they need {LEAST_CLUSTERS}. Small differences mean nothing here."
            )
        if self.edition.rank_by == RELIANCE:
            return "Image reliance has intervals, but no rank intervals and no paired tests."
        if isinstance(METRICS.get(self.edition.metrics[self.edition.rank_by]["id"]), SetMetric):
            return "This metric compares whole sets, and resampling biases it, so it has no interval."
        return "The statistics of some submissions are missing. Organizers can score them again."

    def _has_statistics(self, run: int) -> bool:
        return self._resampler is not None and self._files.has(statistics_key(run, self.edition.tag))

    def _resample(self, run: int, only: str = "") -> Iterator[tuple[Summary, Draws]]:
        assert self._resampler
        for metric, rows in run_statistics(self._files, self.edition, run, only):
            yield metric, self._resampler.draw(rows, metric.value)


def paired_difference(gap: float, one: Draws | None, other: Draws | None) -> Difference | None:
    """With no more digits than the scores have, since a script can write in them."""
    if not (one and other):
        return None
    found = difference(one, other)
    interval, p_value = (
        found.interval and outwards(found.interval),
        found.p_value and round(found.p_value, DECIMALS),
    )
    return Difference(round(gap, DECIMALS), interval, p_value)


def outwards(interval: Interval) -> Interval:
    """Rounded so that it never narrows, least of all to nothing."""
    scale = 10**DECIMALS
    return math.floor(interval[0] * scale) / scale, math.ceil(interval[1] * scale) / scale
