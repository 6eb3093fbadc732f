"""Intervals of groups' scores, and of the gaps between them, corrected for all pairs that are compared.

A gap's interval is put together from those of its two groups (Newcombe 1998; Zou and Donner 2008), at the
level that Tukey's range gives to one pair. So small groups, and scores near 1, keep their coverage.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit
from scipy.stats import studentized_range

from evaluator.ranking.resampling import Draws
from evaluator.ranking.uncertainty import LEVEL, Interval

# A board, which shows many submissions' gaps, needs the stricter ones.
_LEVELS = (LEVEL, LEVEL / 10, LEVEL / 100, LEVEL / 1000)
# With none, 20 groups of 20 cases and no true gap showed a real one on 8% of simulated boards.
_LEAST_ESTIMATED = 0.25
# Below it, a spread is the noise of floating point.
_NOTHING = 1e-9


class LargestGap(NamedTuple):
    # Positions of groups.
    higher: int
    lower: int
    value: float
    interval: Interval | None
    # The strictest level at which it is significant, or 1.
    level: float


def group_interval(draws: Draws, bounds: Interval, level: float = LEVEL) -> Interval | None:
    """Wilson's on the effective sample size where the metric has both bounds, and otherwise Student's."""
    if draws.clusters < 2:
        return None
    variance, span = draws.values.var(ddof=1), bounds[1] - bounds[0]
    if not np.isfinite(span):
        error = (variance * draws.clusters / (draws.clusters - 1)) ** 0.5
        half = float(stdtrit(draws.clusters - 1, 1 - level / 2) * error)
        return draws.score - half, draws.score + half
    variance, score = variance / span**2, (draws.score - bounds[0]) / span
    spread = max(score * (1 - score), 0)
    is_measured = variance > _NOTHING**2 and spread > 0
    size = max(spread / variance, draws.clusters) if is_measured else draws.clusters
    # Student's t, for the part of the spread that is estimated and does not follow from the score.
    estimated = max(_LEAST_ESTIMATED, 1 - draws.clusters / size)
    z = float(stdtrit((draws.clusters - 1) / estimated, 1 - level / 2))
    centre = (score + z**2 / (2 * size)) / (1 + z**2 / size)
    half = z * (spread / size + z**2 / (4 * size**2)) ** 0.5 / (1 + z**2 / size)
    low, high = max(0.0, min(score, float(centre - half))), min(1.0, max(score, float(centre + half)))
    return bounds[0] + span * low, bounds[0] + span * high


def largest_gap(groups: Sequence[Draws], bounds: Interval, *, columns: int) -> LargestGap:
    """The largest of those that are significant, or else of all. `columns` are compared in this way."""
    scores, correlations = [group.score for group in groups], _correlations(groups)
    pairs = [sorted(pair, key=lambda at: -scores[at]) for pair in combinations(range(len(groups)), 2)]

    @cache
    def ends(group: int, level: float) -> Interval | None:
        return group_interval(groups[group], bounds, _level_of_a_pair(level, len(groups), columns))

    def interval(higher: int, lower: int, level: float) -> Interval | None:
        ours, theirs, gap = ends(higher, level), ends(lower, level), scores[higher] - scores[lower]
        if ours is None or theirs is None:
            return None
        correlation = correlations[higher, lower]
        below = _joined(scores[higher] - ours[0], theirs[1] - scores[lower], correlation)
        above = _joined(ours[1] - scores[higher], scores[lower] - theirs[0], correlation)
        return gap - below, gap + above

    def is_significant(pair: Sequence[int], level: float) -> bool:
        found = interval(pair[0], pair[1], level)
        return found is not None and found[0] > _NOTHING

    pairs.sort(key=lambda pair: scores[pair[1]] - scores[pair[0]])
    higher, lower = chosen = next((pair for pair in pairs if is_significant(pair, LEVEL)), pairs[0])
    level = min((level for level in _LEVELS if is_significant(chosen, level)), default=1.0)
    return LargestGap(higher, lower, scores[higher] - scores[lower], interval(higher, lower, LEVEL), level)


def paired_interval(change: Draws, span: float) -> Interval | None:
    """Of a difference on the same rows. `span` is the metric's range.

    Few rows may differ, so half a case is added that gains all, and half a case that loses all (Agresti and
    Min 2005).
    """
    cases, variance = change.clusters, change.values.var(ddof=1)
    if cases < 2:
        return None
    if not np.isfinite(span):
        return group_interval(change, (-span, span))
    centre = change.score * cases / (cases + 2)
    squares = cases * (cases * variance + change.score**2) + span**2
    error = (max(squares / (cases + 2) - centre**2, 0) / (cases + 2)) ** 0.5
    half = float(stdtrit(cases + 1, 1 - LEVEL / 2) * error)
    return max(-span, min(change.score, centre - half)), min(span, max(change.score, centre + half))


@cache
def _level_of_a_pair(level: float, groups: int, columns: int) -> float:
    """The columns share the level equally (Šidák 1967)."""
    own = 1 - (1 - level) ** (1 / columns)
    if groups == 2:
        return float(own)
    return float(2 * ndtr(-studentized_range.ppf(1 - own, groups, np.inf) / 2**0.5))


def _correlations(groups: Sequence[Draws]) -> np.ndarray:
    """Groups can share cases, as two kinds of question on one image do. Others are independent."""
    covariance = np.cov([group.values for group in groups])
    spreads = np.sqrt(covariance.diagonal()).clip(min=_NOTHING)
    counted = np.array([group.marks for group in groups], dtype=np.float32)
    return np.asarray(np.where(counted @ counted.T > 0, covariance / np.outer(spreads, spreads), 0))


def _joined(one: float, other: float, correlation: float) -> float:
    return float(max(one**2 + other**2 - 2 * correlation * one * other, 0) ** 0.5)
