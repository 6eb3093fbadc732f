"""Intervals, ranks and paired tests, from resampled scores.

The bootstrap gives only standard errors for intervals and tests. Its percentiles cover too little near 1, and
counted p-values are too coarse for Holm's correction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform
from scipy.special import stdtr, stdtrit
from scipy.stats import rankdata

from evaluator.metrics.base import Floats
from evaluator.ranking.resampling import LEAST_CLUSTERS, Draws

LEVEL = 0.05
Interval = tuple[float, float]
_Ranks = NDArray[np.int64]
# Below it, a spread is the noise of floating point.
_NOTHING = 1e-9


@dataclass(frozen=True)
class Contest:
    """Each array has a row for each entry."""

    rank_intervals: list[tuple[int, int]]
    p_first: Floats
    # The share of resamples that give each rank.
    rank_shares: Floats
    # Against each other entry, corrected over all pairs.
    p_values: Floats


@dataclass(frozen=True)
class Difference:
    value: float
    interval: Interval | None
    # For this pair alone.
    p_value: float | None


def score_interval(draws: Draws, *, is_share: bool) -> Interval | None:
    """For a score from 0 to 1, Wilson's interval on the effective sample size (Korn and Graubard 1998)."""
    if draws.clusters < LEAST_CLUSTERS:
        return None
    t, error, p = _t(draws.clusters), _error(draws.values, draws.clusters), draws.score
    if not is_share:
        return (p - t * error, p + t * error) if error > _NOTHING else None
    size = p * (1 - p) / error**2 if error > _NOTHING and 0 < p < 1 else draws.clusters
    centre = (p + t**2 / (2 * size)) / (1 + t**2 / size)
    half = t * (max(p * (1 - p), 0) / size + t**2 / (4 * size**2)) ** 0.5 / (1 + t**2 / size)
    return max(0.0, centre - half), min(1.0, centre + half)


def difference(one: Draws, other: Draws) -> Difference:
    gap, clusters = one.score - other.score, min(one.clusters, other.clusters)
    if clusters < LEAST_CLUSTERS:
        return Difference(gap, None, None)
    least = float(_least_p([one, other])[0, 1])
    error = _error(one.values - other.values, clusters)
    if error <= _NOTHING:
        # Every cluster has the same difference, so there is no spread to make an interval from.
        return Difference(gap, None, least if abs(gap) > _NOTHING else 1.0)
    half = _t(clusters) * error
    p_value = max(float(2 * stdtr(clusters - 1, -abs(gap) / error)), least)
    low, high = gap - half, gap + half
    # Where the sign test overrules t, no difference at all is among the likely ones.
    return Difference(gap, (low, high) if p_value < LEVEL else (min(low, 0.0), max(high, 0.0)), p_value)


def contest(entries: Sequence[Draws], *, sign: int) -> Contest | None:
    """`sign` is -1 where higher is better."""
    if not entries or (clusters := min(entry.clusters for entry in entries)) < LEAST_CLUSTERS:
        return None
    values = np.array([entry.values for entry in entries])
    ranks = ranks_of(values, sign=sign)
    shares = _rank_shares(ranks, len(entries) + 1 - ranks_of(values, sign=-sign))
    return Contest(
        _rank_intervals(ranks),
        shares[:, 0],
        shares,
        _paired_tests(entries, values, clusters),
    )


def ranks_beside(
    entries: Sequence[Draws], fixed: Sequence[float], *, sign: int
) -> list[tuple[tuple[int, int], float]]:
    """Each entry's rank interval and chance of being first, beside scores that cannot be resampled."""
    values = np.array([entry.values for entry in entries])
    values = np.vstack([values, np.repeat(np.array(fixed)[:, None], values.shape[1], axis=1)])
    ranks = ranks_of(values, sign=sign)
    firsts = _rank_shares(ranks, len(values) + 1 - ranks_of(values, sign=-sign))[:, 0]
    return list(zip(_rank_intervals(ranks), firsts.tolist(), strict=True))[: len(entries)]


def _rank_intervals(ranks: _Ranks) -> list[tuple[int, int]]:
    low, high = np.quantile(ranks, [LEVEL / 2, 1 - LEVEL / 2], axis=1, method="inverted_cdf").astype(int)
    return list(zip(low.tolist(), high.tolist(), strict=True))


def _rank_shares(best: _Ranks, worst: _Ranks) -> Floats:
    """Those that tie in a resample share the ranks that they fill, in equal parts."""
    count, parts = len(best), 1 / (worst - best + 1)
    steps = [
        np.bincount(first - 1, own, count + 1) - np.bincount(last, own, count + 1)
        for first, last, own in zip(best, worst, parts, strict=True)
    ]
    return np.asarray((np.cumsum(steps, axis=1)[:, :count] / best.shape[1]).round(12).clip(min=0))


def ranks_of(values: Floats, *, sign: int) -> _Ranks:
    """Along the first axis. Ties share the best of their ranks."""
    return np.asarray(rankdata(sign * np.round(values, 10), method="min", axis=0), np.int64)


def holm(p_values: Floats) -> Floats:
    """Holm 1979, as adjusted p-values."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def _paired_tests(entries: Sequence[Draws], values: Floats, clusters: int) -> Floats:
    """A t-test for every pair, on the clustered standard error of its difference."""
    scores = np.array([entry.score for entry in entries])
    covariance = np.atleast_2d(np.cov(values)) * clusters / (clusters - 1)
    one, other = np.triu_indices(len(scores), 1)
    variance = covariance[one, one] + covariance[other, other] - 2 * covariance[one, other]
    t = np.abs(scores[one] - scores[other]) / np.sqrt(variance.clip(min=_NOTHING**2))
    p_values = np.ones((len(scores), len(scores)))
    raw = np.maximum(2 * stdtr(clusters - 1, -t), _least_p(entries)[one, other])
    p_values[one, other] = p_values[other, one] = holm(raw)
    return p_values


def _least_p(entries: Sequence[Draws]) -> Floats:
    """Entries that differ on k clusters alone cannot beat the sign test's 2 in 2**k, whatever t says."""
    if entries[0].marks is None:
        return np.zeros((len(entries), len(entries)))
    marks = np.array([entry.marks for entry in entries])
    differing = squareform(pdist(marks, "hamming") * marks.shape[1]).round()
    return np.asarray(np.minimum(1, 2.0 ** (1 - differing)))


def _error(values: Floats, clusters: int) -> float:
    return float(np.sqrt(values.var(ddof=1) * clusters / (clusters - 1)))


def _t(clusters: int) -> float:
    return float(stdtrit(clusters - 1, 1 - LEVEL / 2))
