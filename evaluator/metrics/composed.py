"""Metrics that a challenge makes of others: under another name, on some rows, or as a weighted mean."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

from evaluator.arrays import np
from evaluator.items import Answer, Item
from evaluator.metrics.base import Direction, Floats, Measure, Metric, Rows, share, sign_of

WORST_GROUP = "worst_group"


class Summary(NamedTuple):
    """What it takes to turn a metric's statistics into values."""

    name: str
    range: tuple[float, float]
    value: Callable[[Floats], Floats]

    @classmethod
    def of(cls, metric: Metric) -> Self:
        return cls(metric.name, metric.range, metric.value)


class Variant(Metric):
    def __init__(self, inner: Metric, *, name: str, title: str, only: Mapping[str, Sequence[str]]) -> None:
        self.inner, self.name, self.title, self._only = inner, name, title, only
        self.direction, self.range, self.version, self.reads = (
            inner.direction,
            inner.range,
            inner.version,
            inner.reads,
        )
        self.is_slow, self.is_official = inner.is_slow, inner.is_official
        self.takes_whole_reply, self.needs_regions = inner.takes_whole_reply, inner.needs_regions
        self.reads_columns = inner.reads_columns or bool(only)

    @property
    def signature(self) -> str:
        return f"{self.name} {sorted(self._only.items())} {self.inner.signature}"

    def prepare(self) -> None:
        self.inner.prepare()

    def applies_to(self, item: Item) -> bool:
        return all(
            any(_plain(value) in wanted for value in item.groups.get(column) or [item.inputs.get(column)])
            for column, wanted in self._only.items()
        )

    def statistics(self, items: Sequence[Item], answers: Sequence[Answer]) -> Rows:
        from scipy.sparse import csr_array

        if not self._only:
            return self.inner.statistics(items, answers)
        kept = [position for position, item in enumerate(items) if self.applies_to(item)]
        # A quick metric sees all rows, since the other rows' answers may bear on it.
        chosen = kept if self.is_slow else range(len(items))
        rows = self.inner.statistics([items[at] for at in chosen], [answers[at] for at in chosen])
        places = kept, range(len(kept)) if self.is_slow else kept
        return csr_array((np.ones(len(kept)), places), shape=(len(items), len(chosen))) @ rows

    def value(self, sums: Floats) -> Floats:
        return self.inner.value(sums)


class WeightedMean(Measure):
    """It has no statistics of its own: `averaged` makes them of its parts'."""

    def __init__(self, name: str, title: str, weights: Mapping[str, float], direction: Direction) -> None:
        self.name, self.title, self.weights, self.direction = name, title, dict(weights), direction

    @property
    def signature(self) -> str:
        return f"{self.name} {sorted(self.weights.items())}"


class WorstGroup(Measure):
    """Another metric in the group where that is worst. `in_each_group` makes its statistics."""

    def __init__(self, name: str, title: str, of: Metric, dimensions: Sequence[str]) -> None:
        """Without `dimensions`, the groups of all that the task has count."""
        self.name, self.title, self.of, self.dimensions = name, title, of.name, list(dimensions)
        self.direction, self.range, self.reads = of.direction, of.range, of.reads
        self.is_slow, self.takes_whole_reply = of.is_slow, not of.scores_reading
        self.needs_regions = of.needs_regions

    @property
    def signature(self) -> str:
        return f"{self.name} {self.of} {sorted(self.dimensions)}"


def in_each_group(rows: Rows, members: Rows) -> Rows:
    """A block of columns for each group, in which only its members have their statistics."""
    from scipy.sparse import csr_array, diags_array, hstack

    members, rows = csr_array(members), csr_array(rows)
    blocks = [diags_array(members[[group]].toarray()[0]) @ rows for group in range(members.shape[0])]
    return csr_array(hstack(blocks or [0 * rows]))


def in_worst_group(name: str, inner: Summary, width: int, direction: str) -> Summary:
    """For the statistics of `in_each_group`, whose blocks have this width."""
    sign = sign_of(direction)

    def value(sums: Floats) -> Floats:
        blocks = sums.reshape(*sums.shape[:-1], -1, width)
        losses = np.where(blocks.any(axis=-1), sign * inner.value(blocks), -np.inf).max(axis=-1)
        return np.asarray(np.where(np.isfinite(losses), sign * losses, 0))

    return Summary(name, inner.range, value)


def averaged(
    name: str, weights: Mapping[str, float], known: Mapping[str, tuple[Summary, Rows]]
) -> tuple[Summary, Rows]:
    """A percentage counts as a share. A part with nothing to count, as in some groups, is left out."""
    from scipy.sparse import csr_array, hstack

    summaries, rows = zip(*(known[part] for part in weights), strict=True)
    spans = list(pairwise(accumulate((own.shape[1] for own in rows), initial=0)))
    scales = [100 if summary.range == (0, 100) else 1 for summary in summaries]

    def value(sums: Floats) -> Floats:
        total, counted = np.zeros(sums.shape[:-1]), np.zeros(sums.shape[:-1])
        for summary, weight, scale, (start, end) in zip(
            summaries, weights.values(), scales, spans, strict=True
        ):
            own = weight * sums[..., start:end].any(axis=-1)
            total, counted = total + own * summary.value(sums[..., start:end]) / scale, counted + own
        return share(total, counted)

    return Summary(name, mean_range([s.range for s in summaries]), value), csr_array(
        hstack(list(map(csr_array, rows)))
    )


def mean_range(ranges: Sequence[tuple[float, float]]) -> tuple[float, float]:
    return (0, 1) if set(ranges) <= {(0, 1), (0, 100)} else (-math.inf, math.inf)


def _plain(value: Any) -> str:
    return str(value).strip().casefold().removesuffix(".0")
