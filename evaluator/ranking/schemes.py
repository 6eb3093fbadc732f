"""Other ways to rank the same teams, and how far they agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf, isnan

import numpy as np
from scipy.stats import kendalltau, rankdata

from evaluator.ranking.uncertainty import ranks_of

MEAN_RANK = "Mean rank"


@dataclass(frozen=True)
class Schemes:
    names: list[str]
    # By scheme, in the order of `names`.
    ranks: dict[str, list[int]]
    mean_ranks: list[float]
    # Kendall's tau-b, and None where a scheme ties everyone.
    tau: dict[str, dict[str, float | None]]
    # By scheme, those who have no value in it.
    lacking: dict[str, list[str]] = field(default_factory=dict)


def compare_schemes(names: Sequence[str], losses: Mapping[str, Mapping[str, float]]) -> Schemes | None:
    """`losses` has, for each metric or task, what is smallest for the best. Who lacks one comes last."""
    losses = {scheme: own for scheme, own in losses.items() if own}
    if len(names) < 2 or len(losses) < 2:
        return None
    table = np.array([[own.get(name, inf) for own in losses.values()] for name in names])
    # Ties take the mean of their places, or a metric on which many tie would favour them all.
    means = rankdata(np.round(table, 10), axis=0).mean(axis=1)
    ranks = dict(zip(losses, ranks_of(table, sign=1).T.tolist(), strict=True))
    ranks[MEAN_RANK] = ranks_of(means, sign=1).tolist()
    tau = {rank: {other: _tau(ranks[rank], ranks[other]) for other in ranks} for rank in ranks}
    lacking = {scheme: [name for name in names if name not in own] for scheme, own in losses.items()}
    return Schemes(list(names), ranks, means.round(2).tolist(), tau, lacking)


def _tau(one: list[int], other: list[int]) -> float | None:
    tau = kendalltau(one, other).statistic
    return None if isnan(tau) else round(float(tau), 3)
