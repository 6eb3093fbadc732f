"""An entry's image reliance, with an interval by case."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack, vstack
from scipy.special import stdtrit

from evaluator.challenge.test_sets import TestSet
from evaluator.items import Answer
from evaluator.metrics.base import Floats, Rows, sign_of
from evaluator.ranking.resampling import Resampler
from evaluator.reliance.controls import LEAST_PAIRS, Control
from evaluator.reliance.design import RelianceDesign
from evaluator.reliance.exchanges import Exchanges, Swaps, joined
from evaluator.reliance.measure import RELIANCE, Method, Reliance, verdict_on
from evaluator.scoring.scores import Measured, membership, statistics_of, weighted_sums

# Less than this share of a split does not speak for it.
_LEAST_SHARE = 0.25
_LEAST_IN_A_GROUP = 20
_resampler = lru_cache(maxsize=8)(Resampler)


def with_reliance(
    test_set: TestSet, measured: Measured, answers: Sequence[Answer], controls: Mapping[Control, Answer] = {}
) -> Measured:
    """`answers` has one for each item, and `controls` those of the pairs that the run was given."""
    found = _reliance(test_set, measured, answers, controls)
    if not found:
        return measured
    result = measured.result.model_copy(update={RELIANCE: found}, deep=True)
    if RELIANCE in test_set.task.metric_ids:
        result.scores[RELIANCE] = found.value
        for dimension, groups in found.by_group.items():
            for group, value in groups.items():
                result.by_group[dimension][group][RELIANCE] = value
    return measured._replace(result=result)


def can_measure(test_set: TestSet) -> bool:
    design = test_set.reliance
    if design.exchanges is None:
        return False
    if design.controls:
        return True
    cases = len(np.unique(design.exchanges.cases[design.swaps.rows]))
    return bool(design.exchanges.is_repeated.mean() >= _LEAST_SHARE and cases >= 2 * LEAST_PAIRS)


class _WrongImages(NamedTuple):
    """Rows, each with the answer that the run gave to its question about another case's image."""

    swaps: Swaps
    answers: list[Answer]
    # So many of them, the last, are control rows.
    controls: int
    # How many of the split's rows they speak for.
    rows: int
    method: Method


def _wrong_images(
    design: RelianceDesign,
    exchanges: Exchanges,
    answers: Sequence[Answer],
    controls: Mapping[Control, Answer],
) -> _WrongImages | None:
    """None if they would not speak for the split."""
    swaps, split_rows = design.swaps, len(design.items)
    repeated_rows = int(exchanges.is_repeated.sum())
    swapped_answers = [answers[donor] for donor in swaps.donors]
    needed_controls = [control for control in controls if not exchanges.is_repeated[control.row]]
    if not needed_controls:
        if repeated_rows < _LEAST_SHARE * split_rows or not swapped_answers:
            return None
        return _WrongImages(
            swaps, swapped_answers, controls=0, rows=repeated_rows, method="repeated questions"
        )
    rows, donors = np.array(needed_controls).T
    weights = np.full(len(rows), (split_rows - repeated_rows) / len(rows))
    return _WrongImages(
        Swaps(
            np.append(swaps.rows, rows), np.append(swaps.donors, donors), np.append(swaps.weights, weights)
        ),
        swapped_answers + [controls[control] for control in needed_controls],
        controls=len(needed_controls),
        rows=split_rows,
        method="repeated questions and control rows" if repeated_rows else "control rows",
    )


def _reliance(
    test_set: TestSet, measured: Measured, answers: Sequence[Answer], controls: Mapping[Control, Answer]
) -> Reliance | None:
    task, design = test_set.task, test_set.reliance
    metric, exchanges = task.scored_by, design.exchanges
    if exchanges is None or metric.name not in measured.summed:
        return None
    # Submissions that are ranked by it must all be measured on the whole split.
    if task.rank_by == RELIANCE and design.controls and not controls:
        return None
    wrong = _wrong_images(design, exchanges, answers, controls)
    if wrong is None:
        return None

    # A term is one swap's statistics with the right image, and beside them those with the wrong one.
    swaps = wrong.swaps
    items = [test_set.items[row] for row in swaps.rows]
    summary, right_statistics = measured.summed[metric.name]
    wrong_summary, wrong_statistics = statistics_of(task, items, {"text": wrong.answers}, only=metric)[
        metric.name
    ]
    side_by_side = hstack([csr_array(right_statistics[swaps.rows]), csr_array(wrong_statistics)])
    terms = csr_array(side_by_side * swaps.weights[:, None])

    def gap(sums: Floats) -> Floats:
        width = right_statistics.shape[1]
        change = wrong_summary.value(sums[..., width:]) - summary.value(sums[..., :width])
        # Adding 0 turns -0.0 into 0.0.
        return sign_of(metric.direction) * change + 0.0

    own_cases, donor_cases = exchanges.cases[swaps.rows], exchanges.cases[swaps.donors]
    is_counted = abs(terms).sum(axis=1) > 0
    is_deciding = is_counted.copy()
    if wrong.controls:
        # Control rows are few and stand for many, so they decide how much is known.
        is_deciding[: -wrong.controls] = False
    cases = len(np.union1d(own_cases[is_deciding], donor_cases[is_deciding]))
    if cases < 2 * LEAST_PAIRS:
        return None

    value = float(gap(weighted_sums(np.ones((1, len(items))), terms))[0])
    span = summary.range[1] - summary.range[0]
    if not np.isfinite(span):
        span = abs(measured.result.scores.get(metric.name, 0)) or 1
    pairs = cases // 2
    error = np.sqrt(_variance(terms, gap, own_cases, donor_cases) * pairs / (pairs - 1))
    # The rule of three: that no case showed a difference does not prove that none would.
    half_width = float(max(stdtrit(pairs - 1, 0.975) * error, 3 * span / cases))

    by_group: dict[str, dict[str, float]] = {}
    for dimension in measured.result.by_group:
        names, members = membership(items, dimension)
        gaps, sizes = gap(weighted_sums(members, terms)).tolist(), members @ is_counted
        for name, group_gap, size in zip(names, gaps, sizes, strict=True):
            if size >= _LEAST_IN_A_GROUP:
                by_group.setdefault(dimension, {})[name] = group_gap
    return Reliance(
        value=value,
        interval=(value - half_width, value + half_width),
        verdict=verdict_on(value - half_width, value + half_width, span),
        method=wrong.method,
        rows=wrong.rows,
        by_group=by_group,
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
