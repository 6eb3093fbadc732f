import json

import numpy as np
import pytest
from scipy.linalg import sqrtm

from evaluator.benchmarks import find_config
from evaluator.benchmarks.gi_images import read_features
from evaluator.errors import InputError
from evaluator.metrics.generated.frechet import frechet_distance
from evaluator.metrics.generated.images import EnergyDistance, ImageSets
from evaluator.scoring.scores import measure
from tests.support.challenges import item
from tests.support.needs import golden_cases
from tests.support.servers import medvqa


@pytest.mark.parametrize("case", golden_cases(images=True))
def test_medvqa_score_gives_the_official_values(scoring_data, case):
    files = [
        f"--{name}={scoring_data / case[name]}" for name in ("references", "predictions", "real_mapping")
    ]
    scores = json.loads(medvqa("score", "--competition=gi-2025", "--task=2", "--json", *files).stdout)[
        "scores"
    ]
    for name, value in case["expected"].items():
        assert scores[name] == pytest.approx(value, abs=case["tolerance_by_metric"][name])
    assert "fid" not in scores


@pytest.mark.parametrize("sizes", [(40, 25), (9, 30), (9, 9)])
def test_the_frechet_distance_is_its_plain_definition(sizes):
    random = np.random.default_rng(0)
    one, other = random.normal(0, 1, (sizes[0], 6)), random.normal(1, 2, (sizes[1], 6))
    first, second = np.cov(one.T), np.cov(other.T)
    plain = np.sum((one.mean(0) - other.mean(0)) ** 2) + np.trace(
        first + second - 2 * sqrtm(first @ second).real
    )
    assert frechet_distance(one, other) == pytest.approx(plain)


def test_a_ruined_second_half_shows_only_in_the_metrics_over_all_prompts():
    random, task = np.random.default_rng(0), find_config("gi-2025").task(2)
    items = [item(key=str(number), inputs={"number": number}) for number in (4, 3, 2, 1)]
    good = [ImageSets(random.normal(1, 1, (10, 5)), random.normal(1, 1, (10, 5))) for _ in items]
    ruined = [ImageSets(good[0].generated - 50, good[0].real), *good[1:]]
    before, after = (measure(task, items, {"encoder": sets}).result.scores for sets in (good, ruined))
    assert {name for name in before if before[name] != after[name]} == {
        n for n in before if n.endswith(("_all", "_distance"))
    }
    assert len(before) == 9


@pytest.mark.parametrize("prompts", [4, 30, 240])
def test_a_run_that_ignores_the_prompt_loses_to_one_that_follows_every_other_prompt(prompts):
    random = np.random.default_rng(0)
    centres = random.normal(0, 1, (prompts, 16))
    items = [item(key=str(number), inputs={"number": number}) for number in range(prompts)]

    def images(centre):
        return centre + random.normal(0, 0.5, (10, 16))

    real = [images(centre) for centre in centres]

    def distance(generated):
        sets = [ImageSets(ours, theirs) for ours, theirs in zip(generated, real, strict=True)]
        return EnergyDistance().statistics(items, sets)[:, 0].mean()

    assert distance(map(images, centres)) == pytest.approx(0, abs=0.03)
    half_right = distance(images(centres[number - number % 2]) for number in range(prompts))
    varied = images(centres[np.arange(10) % prompts])
    assert half_right < distance([varied] * prompts)
    assert half_right < distance(images(random.choice(centres, 10)) for _ in centres)


@pytest.mark.parametrize(
    ("generated", "words"),
    [
        ({1: [[0, 1], [1, 0]], 3: [[0, 1], [1, 0]]}, "no vectors for the prompts 2"),
        ({1: [[0, 1], [1, 0]], 2: [[0, 1]]}, "prompt 2, must have two or more"),
        ({1: [[0, 1], [1, float("nan")]], 2: []}, "finite"),
        ({1: [[0], [1]], 2: []}, "1 numbers, and the references' 2"),
    ],
)
def test_unusable_features_are_refused_with_their_prompt(tmp_path, generated, words):
    np.savez(tmp_path / "real.npz", img_ids=["a", "b"], features=np.eye(2))
    (tmp_path / "run.json").write_text(json.dumps({"predictions": json.dumps(generated)}))
    (tmp_path / "real_mapping").write_text('{"1": ["a", "b"]}')
    with pytest.raises(InputError, match=words):
        read_features(tmp_path / "real.npz", tmp_path / "run.json", tmp_path / "real_mapping")
