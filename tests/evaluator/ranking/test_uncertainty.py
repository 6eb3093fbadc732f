"""The statistics against their plain definitions, against SciPy, and in seeded simulations."""

import numpy as np
import pytest
from scipy import stats

from evaluator.items import Answer
from evaluator.metrics import METRICS
from evaluator.metrics.base import mean_of
from evaluator.ranking.resampling import Draws, Resampler
from evaluator.ranking.schemes import compare_schemes
from evaluator.ranking.uncertainty import contest, difference, holm, score_interval
from tests.support.challenges import item


def resampler(images, questions=1, **options):
    return Resampler([f"{image:05}" for image in range(images) for _ in range(questions)], **options)


def draw(own, values):
    return own.draw(np.column_stack([values.ravel(), np.ones(values.size)]), mean_of)


def answers(random, teams, images=200, questions=14):
    """Images differ in difficulty, for all teams and for each. A team's true accuracy is 0.7."""
    chance = (random.beta(3.5, 1.5, (images, 1)) + random.beta(3.5, 1.5, (teams, images, 1))) / 2
    return random.random((teams, images, questions)), chance


@pytest.mark.parametrize("name", ["accuracy", "f1", "bleu", "rouge1"])
def test_a_resample_scores_what_the_metric_gives_on_those_images(name):
    random, metric = np.random.default_rng(0), METRICS[name]
    texts = [f"there is a polyp of size {n}" for n in range(30)]
    items = [item(random.choice(texts), image_key=f"{n // 3:02}") for n in range(60)]
    given = [Answer(one.references[0] if random.random() < 0.6 else random.choice(texts)) for one in items]
    own = Resampler([one.case for one in items], resamples=10)
    for counts, value in zip(
        own.counts, own.draw(metric.statistics(items, given), metric.value).values, strict=True
    ):
        chosen = [n for n in range(60) for _ in range(int(counts[n // 3]))]
        rows = metric.statistics([items[n] for n in chosen], [given[n] for n in chosen])
        assert len(chosen) == 60
        assert value == pytest.approx(metric.value(np.asarray(rows.sum(axis=0)).reshape(1, -1))[0])


def test_intervals_and_tests_agree_with_scipy_where_cases_are_independent():
    random, own = np.random.default_rng(1), resampler(400, resamples=20_000)
    one, other, right = random.normal(5, 2, 400), random.normal(4.8, 2, 400), random.random(400) < 0.9
    plain = stats.ttest_1samp(one, 0).confidence_interval()
    assert score_interval(draw(own, one), is_share=False) == pytest.approx(plain, abs=0.004)
    wilson = stats.binomtest(right.sum(), 400).proportion_ci(method="wilson")
    assert score_interval(draw(own, right), is_share=True) == pytest.approx(wilson, abs=0.001)
    paired, ours = stats.ttest_rel(one, other), difference(draw(own, one), draw(own, other))
    assert ours.interval == pytest.approx(paired.confidence_interval(), abs=0.006)
    both = contest([draw(own, one), draw(own, other)], sign=-1)
    assert both.p_values[0, 1] == pytest.approx(ours.p_value) == pytest.approx(paired.pvalue, rel=0.1)


def test_four_images_cannot_separate_two_entries():
    own, right = resampler(60), np.arange(60) < 40
    pair = draw(own, right), draw(own, right & (np.arange(60) >= 4))
    assert contest(pair, sign=-1).p_values[0, 1] == difference(*pair).p_value == stats.binomtest(4, 4).pvalue


def test_holm_is_its_step_down_definition():
    assert holm(np.array([0.04, 0.005, 0.03, 0.01, 0.9])) == pytest.approx([0.09, 0.025, 0.09, 0.04, 0.9])


def test_tied_leaders_share_first_place():
    found = contest(
        [Draws(s, np.array(v), 99) for s, v in [(2, [2, 2.0]), (2, [2, 2.0]), (1, [1, 3.0])]], sign=-1
    )
    assert (found.p_first.tolist(), found.rank_intervals) == ([0.25, 0.25, 0.5], [(1, 2), (1, 2), (1, 3)])
    assert found.p_values[0, 1] == 1


def test_no_interval_has_zero_width_and_too_little_data_has_none():
    assert score_interval(draw(resampler(76), np.ones(76)), is_share=True) == pytest.approx(
        (0.950, 1), abs=0.001
    )
    assert score_interval(draw(resampler(76), np.full(76, 3.3)), is_share=False) is None
    few = draw(resampler(49, 14), np.arange(49 * 14) % 3 == 0)
    assert (score_interval(few, is_share=True), contest([few, few], sign=-1)) == (None, None)


def test_mean_rank_and_kendalls_tau():
    found = compare_schemes(["a", "b", "c"], {"one": {"a": 1, "b": 2, "c": 3}, "two": {"b": 1, "c": 1}})
    assert (found.mean_ranks, found.ranks["Mean rank"]) == ([2, 1.75, 2.25], [2, 1, 3])
    assert found.tau["one"]["Mean rank"] == 0.333


@pytest.mark.slow
@pytest.mark.parametrize(("images", "questions", "truth"), [(200, 14, 0.7), (76, 1, 0.95)])
def test_intervals_cover_the_truth_95_times_in_100(images, questions, truth):
    random, own, covered = np.random.default_rng(2), resampler(images, questions), 0
    for _ in range(2000):
        luck, chance = answers(random, 1, images, questions)
        low, high = score_interval(draw(own, luck < (chance if questions > 1 else truth)), is_share=True)
        covered += low <= truth <= high
    print(f"coverage on {images} images: {covered / 2000:.1%}")
    assert 0.93 <= covered / 2000 <= 0.97


@pytest.mark.slow
def test_equal_teams_are_rarely_called_different_and_a_real_gap_is_found():
    random, own, false, found = np.random.default_rng(3), resampler(200, 14), 0, 0
    right = np.less(*answers(random, 2, images=200_000)).mean(axis=2)
    gap = 5 * (right[0] - right[1]).std() / 200**0.5
    for _ in range(1000):
        luck, chance = answers(random, 13)
        teams = [draw(own, one) for one in luck < chance]
        false += contest(teams, sign=-1).p_values.min() < 0.05
        # One team is worse by five standard errors of a difference.
        teams[1] = draw(own, luck[1] < chance[1] - gap)
        found += contest(teams, sign=-1).p_values[0, 1] < 0.05
    print(f"false alarms: {false / 1000:.1%}; gaps found: {found / 1000:.1%}")
    assert false <= 70
    assert found >= 800


@pytest.mark.parametrize("wins", range(9))
def test_a_comparisons_interval_holds_zero_unless_the_two_are_separable(wins):
    resampler = Resampler(range(120))
    one, other = (
        resampler.draw(np.column_stack([np.arange(120) < right, np.ones(120)]), mean_of)
        for right in (60 + wins, 60)
    )
    found = difference(one, other)
    assert (found.p_value < 0.05) == (wins >= 6)
    assert (found.interval[0] > 0) == (wins >= 6) if wins else (found.interval, found.p_value) == (None, 1)


def test_a_task_without_scores_is_left_out_and_a_skipped_one_is_marked():
    tasks = {"one": {"a": 1, "b": 2}, "two": {"b": 1}, "empty": {}}
    found = compare_schemes(["a", "b"], tasks)
    assert (list(found.ranks), found.lacking) == (["one", "two", "Mean rank"], {"one": [], "two": ["a"]})
    assert compare_schemes(["a", "b"], tasks | {"two": {}}) is None
