"""GI task 2's metrics against the general matrix square root, and the speed of scoring images."""

import io
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image
from scipy.linalg import sqrtm

from benchmarks.timing import seconds
from evaluator.benchmarks import find_config
from evaluator.benchmarks.gi_images import read_features
from evaluator.demo.build import build_challenge
from evaluator.scoring.copy_check import find_neighbours
from evaluator.scoring.outputs import Output, score_output
from evaluator.scoring.scores import measure
from tests.support.images import output_of
from tests.support.needs import SCORING
from tests.support.radiology import radiology_images


def general(one, other):
    first, second = np.cov(one.T), np.cov(other.T)
    return np.sum((one.mean(0) - other.mean(0)) ** 2) + np.trace(
        first + second - 2 * sqrtm(first @ second).real
    )


def main():
    task, case = find_config("gi-2025").task(2), SCORING / "golden/gi-2025/2/noisy"
    official = task.model_copy(update={"metrics": task.metrics[:4]})
    items, sets = read_features(case / "references.npz", case / "predictions.npz", case / "real_mapping.json")
    ours = seconds(measure, official, items, {"encoder": sets}, times=9)
    with mock.patch("evaluator.metrics.generated.images.frechet_distance", general):
        baseline = seconds(measure, official, items, {"encoder": sets})
    print(f"metrics: {ours * 1000:.1f} ms against {baseline:.1f} s, {baseline / ours:.0f} times (target 100)")

    with tempfile.TemporaryDirectory() as folder:
        challenge = build_challenge(Path(folder))
        real = [
            Image.open(io.BytesIO(data)).resize((512, 512)) for data in radiology_images(SCORING).values()
        ]
        keys = [row for test_set in challenge.test_sets(2) for row in test_set.asked]
        output = output_of(
            [real[5 * n : 5 * n + 10] for n in range(len(keys))], challenge.config.task(2).limits
        )
        for name, taken in (
            ("scores", seconds(score_output, challenge, challenge.test_sets(2), Output(keys, output))),
            ("copy check", seconds(find_neighbours, challenge, 2, output)),
        ):
            print(f"{name}: {10 * len(keys) / taken:.1f} images a second")


if __name__ == "__main__":
    main()
