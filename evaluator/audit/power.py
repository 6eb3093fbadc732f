"""The smallest gap between two teams that a split can detect, before any team has entered."""

from collections import Counter
from collections.abc import Sequence
from math import ceil
from statistics import NormalDist

from evaluator.items import Item
from evaluator.ranking.resampling import LEAST_CLUSTERS
from evaluator.ranking.uncertainty import LEVEL

POWER = 0.8
# Assumed: the share of rows that only one of two good teams gets right, and its correlation in a case.
DISAGREEMENT, CORRELATION = 0.2, 0.2
# Two groups of so many cases, with one row each and scores around a half, show such a gap with that power.
GROUP_GAP, CASES_FOR_A_GAP = 0.2, 100


def detectable_gap(items: Sequence[Item]) -> float:
    """In the share of right answers, by a paired test. A case's rows count less than as many cases."""
    sizes = Counter(item.case for item in items).values()
    design_effect = 1 + CORRELATION * (sum(size**2 for size in sizes) / len(items) - 1)
    z = NormalDist().inv_cdf(1 - LEVEL / 2) + NormalDist().inv_cdf(POWER)
    return float(min(1, z * (DISAGREEMENT * design_effect / len(items)) ** 0.5))


def cases_needed(gap: float, *, cases: int, detectable: float) -> int:
    """Of the same kind as the split's. With fewer than `LEAST_CLUSTERS` the board tests nothing."""
    return max(ceil(cases * (detectable / gap) ** 2), LEAST_CLUSTERS)
