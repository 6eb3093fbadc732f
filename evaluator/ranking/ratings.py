"""Statistics of ratings. Each image is a list of the values that its raters gave."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Estimate:
    mean: float
    # 95%. None where there is too little to go by.
    interval: tuple[float, float] | None


def mean_rating(images: Sequence[Sequence[float]], *, scale: tuple[float, float]) -> Estimate:
    """Student's interval over images, each counting once. It holds for these raters, not for any others."""
    means = [fmean(values) for values in images]
    if len(set(means)) < 2:
        return Estimate(fmean(means), None)
    low, high = stats.t.interval(0.95, len(means) - 1, fmean(means), stats.sem(means))
    return Estimate(fmean(means), (max(float(low), scale[0]), min(float(high), scale[1])))


def krippendorff_alpha(images: Sequence[Sequence[float]]) -> float | None:
    """For interval data, which for yes or no equals the nominal one (Krippendorff 2011). Raters may skip."""
    shared = [values for values in images if len(values) > 1]
    everything = [value for values in shared for value in values]
    if len(set(everything)) < 2:
        return None
    within = sum(len(values) * np.var(values, ddof=1) for values in shared) / len(everything)
    return float(1 - within / np.var(everything, ddof=1))
