"""The Fréchet distance between two sets of feature vectors."""

from evaluator.arrays import np
from evaluator.metrics.base import Floats


def frechet_distance(one: Floats, other: Floats) -> float:
    """With S = C'C, the trace of sqrt(S1 S2) is the sum of the singular values of C1 C2'.

    That is exact where the covariances are singular, and needs no square root of a large matrix.
    """
    first, second = _factor(one), _factor(other)
    cross = np.linalg.svd(first @ second.T, compute_uv=False).sum()
    means = np.square(one.mean(axis=0) - other.mean(axis=0)).sum()
    return max(0.0, float(means + np.square(first).sum() + np.square(second).sum() - 2 * cross))


def _factor(vectors: Floats) -> Floats:
    centred: Floats = (vectors - vectors.mean(axis=0)) / np.sqrt(len(vectors) - 1)
    return np.asarray(np.linalg.qr(centred, mode="r")) if len(centred) > centred.shape[1] else centred
