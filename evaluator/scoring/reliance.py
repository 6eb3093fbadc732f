"""An entry's image reliance, with an interval by case."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array, hstack, vstack
from scipy.special import stdtrit

from evaluator.challenge.controls import LEAST_PAIRS, Control
from evaluator.challenge.exchanges import Swaps, joined
from evaluator.challenge.test_sets import TestSet
from evaluator.items import Answer
from evaluator.metrics.base import Floats, Rows, sign_of
from evaluator.metrics.reliance import RELIANCE, Reliance, verdict_on
from evaluator.ranking.resampling import Resampler
from evaluator.scoring.scores import Measured, membership, statistics_of, weighted_sums

# Less than this share of a split does not speak for it.
_LEAST_SHARE = 0.25
_LEAST_IN_A_GROUP = 20
_resampler = lru_cache(maxsize=8)(Resampler)


def with_reliance(
    test_set: TestSet, measured: Measured, answers: Sequence[Answer], controls: Mapping[Control, Answer] = {}
) -> Measured:
    """`answers` has one for each item, and `controls` those of the pairs that the run was given."""
    if not (found := _reliance(test_set, measured, answers, controls)):
        return measured
    result = measured.result.model_copy(update={RELIANCE: found}, deep=True)
    if RELIANCE in test_set.task.metric_ids:
        result.scores[RELIANCE] = found.value
        for dimension, groups in found.by_group.items():
            for group, value in groups.items():
                result.by_group[dimension][group][RELIANCE] = value
    return measured._replace(result=result)


def can_measure(test_set: TestSet) -> bool:
    if not (exchanges := test_set.exchanges):
        return False
    cases = len(np.unique(exchanges.cases[test_set.swaps.rows]))
    return bool(
        test_set.controls or (exchanges.is_repeated.mean() >= _LEAST_SHARE and cases >= 2 * LEAST_PAIRS)
    )


def _reliance(
    test_set: TestSet, measured: Measured, answers: Sequence[Answer], controls: Mapping[Control, Answer]
) -> Reliance | None:
    task, items, metric = test_set.task, test_set.items, test_set.task.scored_by
    if not (exchanges := test_set.exchanges) or metric.name not in measured.summed:
        return None
    # Entries that are ranked by it must all be measured on the whole split.
    if task.rank_by == RELIANCE and test_set.controls and not controls:
        return None
    swaps, repeated = test_set.swaps, int(exchanges.is_repeated.sum())
    given = [answers[donor] for donor in swaps.donors]
    if own := [control for control in controls if not exchanges.is_repeated[control.row]]:
        rows, donors = np.array(own).T
        weights = np.append(swaps.weights, [(len(items) - repeated) / len(own)] * len(own))
        swaps = Swaps(np.append(swaps.rows, rows), np.append(swaps.donors, donors), weights)
        given += map(controls.__getitem__, own)
    elif repeated < _LEAST_SHARE * len(items) or not given:
        return None

    asked = [items[row] for row in swaps.rows]
    summary, real = measured.summed[metric.name]
    wrong_summary, wrong = statistics_of(task, asked, {"text": given}, only=metric)[metric.name]
    terms = csr_array(hstack([csr_array(real[swaps.rows]), csr_array(wrong)]) * swaps.weights[:, None])

    def gap(sums: Floats) -> Floats:
        width = real.shape[1]
        change = wrong_summary.value(sums[..., width:]) - summary.value(sums[..., :width])
        # Adding 0 turns -0.0 into 0.0.
        return sign_of(metric.direction) * change + 0.0

    one, other = exchanges.cases[swaps.rows], exchanges.cases[swaps.donors]
    counts = abs(terms).sum(axis=1) > 0
    # Control rows are few and stand for many, so they decide how much is known.
    deciding = counts & (np.arange(len(given)) >= len(given) - len(own)) if own else counts
    if (cases := len(np.union1d(one[deciding], other[deciding]))) < 2 * LEAST_PAIRS:
        return None
    value = float(gap(weighted_sums(np.ones((1, len(given))), terms))[0])
    span = summary.range[1] - summary.range[0]
    span = span if np.isfinite(span) else abs(measured.result.scores.get(metric.name, 0)) or 1
    pairs = cases // 2
    error = np.sqrt(_variance(terms, gap, one, other) * pairs / (pairs - 1))
    # The rule of three: that no case showed a difference does not prove that none would.
    half = float(max(stdtrit(pairs - 1, 0.975) * error, 3 * span / cases))
    by_group = {}
    for dimension in measured.result.by_group:
        names, members = membership(asked, dimension)
        values = zip(names, gap(weighted_sums(members, terms)).tolist(), members @ counts, strict=True)
        by_group[dimension] = {name: value for name, value, size in values if size >= _LEAST_IN_A_GROUP}
    return Reliance(
        value,
        (value - half, value + half),
        verdict_on(value - half, value + half, span),
        "repeated questions"
        if not own
        else "repeated questions and control rows"
        if repeated
        else "control rows",
        len(items) if own else repeated,
        {dimension: groups for dimension, groups in by_group.items() if groups},
    )


def _variance(terms: Rows, gap: Callable[[Floats], Floats], one: Rows, other: Rows) -> float:
    """Each term has two cases. Resampling cases counts it twice, so resampled pairs are taken off once.

    This is the dyadic cluster-robust variance (Aronow, Samii and Assenova 2015), by bootstrap.
    """
    pairs = joined(np.minimum(one, other), np.maximum(one, other))
    by_pair = _resampler(tuple(pairs.tolist())).draw(terms, gap).values.var()
    # Half a term goes to each case, which quarters the variance.
    by_case = _resampler((*one.tolist(), *other.tolist())).draw(vstack([terms, terms]) / 2, gap).values.var()
    return float(max(4 * by_case - by_pair, by_pair))
