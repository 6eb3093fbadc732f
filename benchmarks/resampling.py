"""1,000 resamples of 100 teams on 10,000 questions, against a plain loop."""

import numpy as np

from benchmarks.timing import seconds
from evaluator.metrics.base import mean_of
from evaluator.ranking.resampling import RESAMPLES, Resampler
from evaluator.ranking.uncertainty import contest, score_interval

TEAMS, QUESTIONS, AN_IMAGE = 100, 10_000, 14


def ours(units, right):
    resampler = Resampler(units)
    draws = [resampler.draw(np.column_stack([own, np.ones(QUESTIONS)]), mean_of) for own in right]
    return [score_interval(one, is_share=True) for one in draws], contest(draws, sign=-1)


def plain(images, right):
    """Only the resampled scores, with NumPy inside the loops."""
    random = np.random.default_rng(0)
    rows = [np.flatnonzero(images == image) for image in np.unique(images)]
    scores = []
    for _ in range(RESAMPLES):
        chosen = np.concatenate([rows[image] for image in random.integers(len(rows), size=len(rows))])
        scores.append([own[chosen].mean() for own in right])
    return scores


if __name__ == "__main__":
    images = np.arange(QUESTIONS) // AN_IMAGE
    right = (np.random.default_rng(0).random((TEAMS, QUESTIONS)) < 0.7).astype(float)
    fast, slow = seconds(ours, list(map(str, images)), right), seconds(plain, images, right)
    print(f"with intervals and all tests: {fast:.3f} s; a plain loop: {slow:.2f} s; {slow / fast:.1f} times")
