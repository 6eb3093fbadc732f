"""Subgroups, the worst group, and rows that are asked again with changed images."""

import pytest

from evaluator.audit.findings import audit, auditable_splits
from evaluator.card.words import in_short
from evaluator.challenge.groups import Edges, group_order
from evaluator.challenge.inputs import plan_hidden
from evaluator.errors import InputError
from evaluator.items import Answer, Split
from evaluator.kinds.base import as_output
from evaluator.perturbing.design import plan_changes
from evaluator.perturbing.names import OTHER_IMAGE, PERTURBATIONS
from evaluator.scoring.outputs import Output, measure_output
from evaluator.scoring.readiness import check_challenge
from evaluator.scoring.rows import review_rows
from tests.support.cards import (
    ALL_FOUR,
    READS_BRIGHTNESS,
    called_real,
    change_coverage,
    gap_coverage,
    light_and_dark,
    looks_up_checksums,
)
from tests.support.challenges import small_challenge, with_metrics
from tests.support.repos import script

GROUPS = 'groups = ["sex", { column = "Age", edges = [40, 60] }]\n'


@pytest.mark.slow
def test_intervals_cover_the_truth_and_a_gap_is_called_real_when_it_is_and_seldom_else():
    assert 0.93 <= gap_coverage(400) <= 0.97
    assert 0.93 <= change_coverage(2000, rows=75, lost=0.15, gained=0.05) <= 0.97
    assert called_real(200, {"site": 20}, lambda _: 0.5) <= 0.06
    assert (
        called_real(60, {"sex": 2, "age": 5, "site": 13}, lambda own: 0.4 + 0.2 * own["sex"], column="sex")
        >= 0.8
    )


@pytest.mark.parametrize(
    ("cell", "group"),
    [
        *((cell, "40 to under 60") for cell in ("40", "54.0", " 59,9", "054Y", "41 years", "<60")),
        *((cell, "under 40") for cell in ("0", "39.99", "<40", "under 40")),
        *((cell, "60 and over") for cell in ("60", ">89", "90+", "≥ 90")),
        *((cell, cell) for cell in ("unknown", "006M", "1,500", "40-50")),
    ],
)
def test_a_number_goes_to_the_group_of_its_edges_however_it_is_written(cell, group):
    assert Edges(column="age", edges=[40.0, 60.0]).group_of(cell) == group


def test_groups_of_numbers_are_listed_rising():
    names = ["under 5", "5 to under 40", "40 to under 100", "100 and over", "unknown"]
    assert sorted(set(names), key=group_order) == names


def measured(challenge, answer):
    """`answer` takes a row's item."""
    test_set = challenge.test_sets(1)[0]
    output = Output(test_set.asked, as_output([Answer(answer(item)) for item in test_set.items]))
    return next(measure_output(challenge, [test_set], output))[1]


def fails_for_half_of_the_women(item):
    return "wrong" if int(item.key.partition("-")[2]) % 4 == 0 else item.references[0]


def test_a_card_has_each_groups_cases_its_interval_and_the_gap_that_is_real(tmp_path):
    card = measured(light_and_dark(tmp_path, task=GROUPS), fails_for_half_of_the_women).card
    women, men = card.subgroups["sex"].groups
    assert (women.name, women.cases, women.value, men.value) == ("F", 30, 0.5, 1)
    assert women.interval == pytest.approx((0.33, 0.67), abs=0.02) and men.interval[0] < 0.9
    ages = [(group.name, group.cases) for group in card.subgroups["age"].groups]
    assert ages == [("under 40", 20), ("40 to under 60", 20), ("60 and over", 20)]
    assert (card.subgroups["sex"].gap.worse, card.subgroups["sex"].gap.is_real) == ("F", True)
    assert not card.subgroups["age"].gap.is_real and card.worst_group == ("sex", women)
    assert in_short(card)[0].text.startswith(
        "It does worse where sex is “F” (0.50) than where it is “M” (1.00)."
    )
    assert card.for_the_public(25, 4).subgroups.keys() == {"sex"}


def test_the_worst_group_can_rank_and_be_part_of_a_mean(tmp_path):
    metrics = """"accuracy", "worst_group",
        { name = "fair", mean = ["accuracy", "worst_group"], weights = [3, 1] },
        { id = "worst_group", name = "worst_age", of = "accuracy", groups = ["age"] }"""
    challenge = with_metrics(light_and_dark(tmp_path, task=GROUPS), metrics, "worst_group")
    found = measured(challenge, fails_for_half_of_the_women)
    assert found.result.scores == {"accuracy": 0.75, "worst_group": 0.5, "fair": 0.6875, "worst_age": 0.75}
    assert (
        found.result.of_groups("worst_group")
        == found.result.of_groups("fair")
        == found.result.of_groups("accuracy")
    )
    assert found.card.metric == "Accuracy" and found.card.subgroups["sex"].gap.value == 0.5


def test_a_group_that_is_too_small_to_show_is_never_the_worst(tmp_path):
    task = 'groups = [{ column = "age", edges = [21, 50] }]'
    challenge = with_metrics(light_and_dark(tmp_path, task=task), '"accuracy", "worst_group"')
    found = measured(challenge, lambda item: "wrong" if item.key == "public-0" else item.references[0])
    assert found.result.scores["worst_group"] == 1 and len(found.card.subgroups["age"].groups) == 2


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ('groups = [{ column = "age", edges = [60, 40] }]', "each edge must be larger"),
        ('groups = [{ column = "age", edge = [60] }]', "did you mean edges"),
        ('perturbations = ["jpeg"]\naccepts = ["file"]', "perturbations need a task that runs submissions"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, task, words):
    with pytest.raises(InputError, match=words):
        small_challenge(tmp_path, task=task)


def test_the_audit_names_small_groups_numbers_without_edges_and_the_added_rows(tmp_path):
    challenge = light_and_dark(tmp_path, task=f'groups = ["sex", "age"]\n{ALL_FOUR}')
    found = audit(challenge, auditable_splits(challenge, 1, ""))
    assert "The column age makes 60 groups of numbers" in " ".join(found.warnings())
    told = " ".join(found.cards())
    assert (
        "sex are too small to tell a gap of 0.2, which needs about 100 cases in each: F (30), M (30)" in told
    )
    assert "groups of age are hidden, with under 10 cases" in told
    assert "add 200 rows to each run on the public split" in told


def test_changed_rows_stand_apart_from_their_originals_and_add_at_most_a_quarter(tmp_path):
    challenge = light_and_dark(tmp_path / "c", cases=1000)
    for test_set, changes in zip(challenge.test_sets(1), ([], [OTHER_IMAGE]), strict=True):
        scored, apart, *exchanged = plan_hidden(challenge, [test_set], tmp_path).shards
        added = sum(len(shard.asked) for shard in (apart, *exchanged))
        # An exchanged image is an original too.
        assert (len(apart.asked), len(exchanged)) == (200, len(changes))
        assert [row.change for row in test_set.changed_rows[::50]] == [*PERTURBATIONS, *changes]
        assert apart.is_apart and not scored.is_apart and added <= len(scored.asked) / 4
        assert len({row.row for row in test_set.changed_rows}) == added
    text = (apart.lay_out() / "metadata.jsonl").read_text()
    assert not any(
        word in text + str(list(apart.folder.rglob("*.png"))) for word in (*PERTURBATIONS, "private-")
    )
    other_seed = light_and_dark(tmp_path / "d", cases=1000, top="seed = 1").test_sets(1)[1]
    assert not {digest for _, digest in other_seed.changed_asked[:200]} & {
        digest for _, digest in apart.asked
    }


def test_a_table_of_checksums_loses_all_and_a_coarse_feature_nothing(run_repo, tmp_path):
    challenge = light_and_dark(tmp_path / "c")
    for files, change in ((looks_up_checksums(challenge), -1), (script(READS_BRIGHTNESS), 0)):
        result, _ = run_repo(files, challenge=challenge)
        assert result.scores[Split.PUBLIC].scores["accuracy"] == 1
        card = result.cards[Split.PUBLIC]
        assert {name: own.value for name, own in card.robustness.items()} == dict.fromkeys(
            PERTURBATIONS, change
        )
        assert all(card.is_harmful(own) == bool(change) for own in card.robustness.values())
        final = result.cards[Split.PRIVATE]
        assert card.other_images is None and final.other_images.value == pytest.approx(-0.5, abs=0.2)


def test_a_script_that_crashes_or_hangs_on_changed_images_keeps_its_score(run_repo, tmp_path):
    challenge = light_and_dark(tmp_path / "c")
    for failure in ("raise SystemExit(1)", "time.sleep(600)"):
        body = f"    if hidden and len(rows) in (50, 100, 200, 400): {failure}{READS_BRIGHTNESS}"
        result, _ = run_repo(script(body), challenge=challenge, run_seconds=3)
        assert result.failure is None and result.scores[Split.PUBLIC].scores["accuracy"] == 1
        card = result.cards[Split.PRIVATE]
        assert in_short(card)[0].text == "It gave no answers when the images were changed."
        assert card.other_images is None and card.robustness["turn"].is_unanswered
        assert not card.is_harmful(card.robustness["turn"])


def test_a_group_in_which_all_fails_is_a_real_gap_in_a_metric_of_any_range(tmp_path):
    for metric in ("weighted_bleu", "accuracy"):
        challenge = with_metrics(
            light_and_dark(tmp_path / metric, task=GROUPS), f'{{ id = "{metric}", name = "m" }}', "m"
        )
        card = measured(
            challenge, lambda item: "?" if item.groups["sex"] == ("F",) else item.references[0]
        ).card
        assert (card.subgroups["sex"].gap.worse, card.subgroups["sex"].gap.is_real) == ("F", True)
        assert "No gap by age is beyond chance, though one of up to" in in_short(card)[1].text


def test_a_worst_group_with_no_group_of_enough_cases_is_refused(tmp_path):
    challenge = with_metrics(light_and_dark(tmp_path, task='groups = ["age"]'), '"accuracy", "worst_group"')
    with pytest.raises(InputError, match="no group of 10 cases"):
        check_challenge(challenge)


@pytest.mark.parametrize(
    ("metrics", "first", "reply"),
    [('"gi/bleu"', "bleu", "{}"), ('"accuracy", "worst_group"', "worst_group", "{}.")],
)
def test_a_reply_that_is_its_reference_is_no_mistake(tmp_path, metrics, first, reply):
    challenge = with_metrics(light_and_dark(tmp_path, task=GROUPS), metrics, first)
    items = [item._replace(references=("left lung",)) for item in challenge.items(1, Split.SAMPLE)]
    rows = review_rows(challenge.config.task(1), items, [Answer(reply.format("Left lung"))] * len(items))
    assert all(row.is_right for row in rows)


def test_rows_without_an_image_get_no_other(tmp_path):
    items = [item._replace(media=()) for item in light_and_dark(tmp_path).items(1, Split.PRIVATE)]
    assert plan_changes(items, [OTHER_IMAGE], 0) == []
