"""A seeded, paired bootstrap over clusters, such as images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from evaluator.metrics.base import Floats, Rows

RESAMPLES = 1000
# With fewer, an interval would promise more than it keeps.
LEAST_CLUSTERS = 50
_BLOCK = 250
_MOST_FLOATS = 10_000_000
_MOST_DENSE_COLUMNS = 64


@dataclass(frozen=True)
class Draws:
    """One entry's score, and its score on each resample."""

    score: float
    values: Floats
    # Those that the metric has anything to count in.
    clusters: int
    # A number for each cluster, which two entries share where they did equally well on it.
    marks: Floats | None = None


class Resampler:
    """Every entry is scored on the same resamples, which is what pairs them."""

    def __init__(
        self, units: Sequence[str] | Sequence[int], *, seed: int = 0, resamples: int = RESAMPLES
    ) -> None:
        names, owner = np.unique(np.array(units, dtype=object), return_inverse=True)
        self.clusters = count = len(names)
        self._members = csr_array((np.ones(len(units)), (owner, np.arange(len(units)))))
        random = np.random.default_rng(seed)
        # How often each cluster is drawn. Bytes are slower to multiply, but a large split needs the room.
        self.counts = np.empty(
            (resamples, count), np.float64 if resamples * count < _MOST_FLOATS else np.uint8
        )
        for row in self.counts:
            row[:] = np.bincount(random.integers(count, size=count), minlength=count)

    def draw(self, rows: Rows, value: Callable[[Floats], Floats]) -> Draws:
        """`rows` has each item's additive statistics. Summed by cluster, a resample is a weighted sum."""
        sums = self._members @ rows
        if hasattr(sums, "toarray") and sums.shape[1] <= _MOST_DENSE_COLUMNS:
            sums = sums.toarray()
        blocks = (self.counts[start : start + _BLOCK] for start in range(0, len(self.counts), _BLOCK))
        values = np.concatenate([value(np.asarray(block, np.float64) @ sums) for block in blocks])
        score = value(np.asarray(sums.sum(axis=0)).reshape(1, -1))[0]
        marks = (sums @ np.sqrt(np.arange(sums.shape[1]) + np.pi)).round(9)
        return Draws(float(score), values, int(np.count_nonzero(abs(sums).sum(axis=1))), marks)
