"""Images that are the same but for their size or compression."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from evaluator.challenge.thumbnails import SIDE

_SEARCHED_DIMENSIONS, _CANDIDATES = 12, 3
_MOST_LEARNED_FROM = 2000
# Copies differ by so many grey levels, or by this share of the images' spread where that is more.
_MOST_LEVELS, _MOST_SHARE = 3.5, 0.16
# And by so many times that at the worst place, such as a lesion.
_MOST_ANYWHERE = 6
_TILE = 4
# Below this spread a tile is flat, and has no detail to compare.
_FLAT = 0.6
_LEAST_LIKENESS = 0.35


def near_copies(ours: Any, theirs: Any) -> Iterator[tuple[int, int]]:
    """Positions of thumbnails, at most one of theirs for each of ours. A tree spares most comparisons."""
    one, other = _coarse(ours), _coarse(theirs)
    some = other[:: 1 + len(other) // _MOST_LEARNED_FROM]
    axes = np.linalg.svd(some - some.mean(axis=0), full_matrices=False)[2][:_SEARCHED_DIMENSIONS].T
    levels = max(_MOST_LEVELS, _MOST_SHARE * float(np.sqrt(some.var(axis=0).mean())))
    reach = levels * np.sqrt(one.shape[1])
    _, near = KDTree(other @ axes).query(one @ axes, _CANDIDATES, eps=2, distance_upper_bound=3 * reach)
    found = np.full(len(one), -1)
    for candidates in near.T[::-1]:
        rows = np.flatnonzero(candidates < len(other))
        gaps = np.abs(one[rows] - other[candidates[rows]])
        for row in rows[
            (np.linalg.norm(gaps, axis=1) <= reach) & (gaps.max(axis=1) <= _MOST_ANYWHERE * levels)
        ]:
            if _share_details(ours[row], theirs[candidates[row]]):
                found[row] = candidates[row]
    return ((row, int(at)) for row, at in enumerate(found) if at >= 0)


def _coarse(values: Any) -> Any:
    light = values[:, : SIDE**2].reshape(-1, SIDE // 2, 2, SIDE // 2, 2).mean(axis=(2, 4), dtype=np.float32)
    return np.hstack([light.reshape(len(values), -1), values[:, SIDE**2 :]])


def _share_details(one: Any, other: Any) -> bool:
    """Two healthy scans can have the same outline, but not the same grain."""
    count = SIDE // _TILE
    light = np.stack([one, other])[:, : SIDE**2].astype(float)
    tiles = light.reshape(2, count, _TILE, count, _TILE).swapaxes(2, 3).reshape(2, count**2, -1)
    tiles -= tiles.mean(axis=2, keepdims=True)
    spreads = tiles.std(axis=2)
    has_detail = spreads.min(axis=0) > _FLAT
    if not has_detail.any():
        return bool(np.abs(one.astype(int) - other).max() <= 1)
    likeness = tiles.prod(axis=0).mean(axis=1)[has_detail] / spreads.prod(axis=0)[has_detail]
    return bool(np.quantile(likeness, 0.25) >= _LEAST_LIKENESS)
