import json
from collections import Counter

import numpy as np
import pytest

from evaluator.audit.shortcuts import probe
from evaluator.challenge.inputs import plan_hidden
from evaluator.items import Answer, Split
from evaluator.kinds.base import as_output
from evaluator.scoring.outputs import Output, measure_rows, score_output
from tests.support.populations import DESIGNS, coverage, reliance_of, row, set_of, task_with, trial


def case_of(image):
    return int(image[1:32], 16)


def yes_or_no(*facts):
    return "yes" if np.random.default_rng([hash(fact) for fact in facts]).random() < 0.5 else "no"


def own_questions(cases, asked=2, **more):
    return [row(c, n, f"Sign {c} {n}?", yes_or_no(c, n), **more) for c in range(cases) for n in range(asked)]


def same_questions(cases, asked=2):
    return [
        row(c, n, f"Sign {n}?", yes_or_no(c, n), kind=f"type {n}") for c in range(cases) for n in range(asked)
    ]


def looking(rows):
    return [yes_or_no(case_of(image), int(question[-2])) for image, question in rows]


@pytest.mark.heavy
@pytest.mark.parametrize("design", DESIGNS)
def test_the_interval_holds_the_truth_in_93_to_97_of_100(design):
    assert 0.93 <= np.mean([coverage(500, looks=looks, **DESIGNS[design]) for looks in (0, 0.6)]) <= 0.97


@pytest.mark.parametrize("design", DESIGNS)
def test_the_estimate_is_near_the_truth(design):
    results = [trial(seed, looks=0.8, **DESIGNS[design]) for seed in range(8)]
    assert np.mean([found.value for found, _ in results]) == pytest.approx(results[0][1], abs=0.05)
    assert sum(found.interval[0] <= truth <= found.interval[1] for found, truth in results) >= 6


def test_an_entry_that_looks_at_one_type_of_question_shows_so():
    found = reliance_of(
        set_of(same_questions(200)),
        lambda rows: [
            answer if "0" in row[1] else "yes" for row, answer in zip(rows, looking(rows), strict=True)
        ],
    )
    assert found.by_group["question_type"] == {
        "type 0": pytest.approx(0.5, abs=0.08),
        "type 1": pytest.approx(0),
    }
    assert (found.verdict, found.method, found.rows) == ("uses the image", "repeated questions", 400)


@pytest.mark.parametrize(
    "metric", ["accuracy", "f1", "bleu", "rougeL", "lenient_accuracy", "vqa-med/accuracy"]
)
def test_an_entry_that_reads_only_the_question_has_none_in_any_metric(metric):
    test_set = set_of(same_questions(100), metrics=[metric], rank_by=metric.rpartition("/")[2])
    found = reliance_of(test_set, lambda rows: ["yes" if "0" in question else "no" for _, question in rows])
    assert (found.value, found.verdict) == (pytest.approx(0), "does not use the image")
    assert found.interval[0] < 0 < found.interval[1]
    assert reliance_of(test_set, looking).value > 0.3


def test_where_lower_is_better_a_helpful_image_still_counts_upwards():
    items = same_questions(100)
    task = task_with(kind="explained", metrics=["brier"], rank_by="brier", direction="lower")
    answers = [Answer(item.references[0], confidence=1) for item in items]
    assert measure_rows(task, items, answers).result.image_reliance.value > 0.3


def knowing(rows):
    """It has learned each question's answer by heart, and never opens an image."""
    return [
        yes_or_no(*map(int, question[5:-1].split())) if " " in question[5:] else "yes" for _, question in rows
    ]


def spoiling(is_spoiled):
    def script(rows):
        asked, on_image, seen = Counter(q for _, q in rows), Counter(image for image, _ in rows), Counter()
        for (image, question), answer in zip(rows, knowing(rows), strict=True):
            seen[question] += 1
            yield "wrong" if is_spoiled(asked[question], seen[question], on_image[image]) else answer

    return script


@pytest.mark.parametrize(
    "trick",
    [
        lambda times, turn, on_image: times > 1,
        lambda times, turn, on_image: turn > 1,
        lambda times, turn, on_image: times > 1 and turn == 1,
        lambda times, turn, on_image: on_image > 3,
    ],
    ids=["repeated questions", "later askings", "first askings", "busy images"],
)
@pytest.mark.parametrize("repeating", [0, 1, 12])
def test_answering_some_rows_badly_gives_no_reliance(trick, repeating):
    items = own_questions(400) + [
        row(c, 9 + n, f"Sign {n}?", "yes") for c in range(400) for n in range(repeating)
    ]
    found = reliance_of(set_of(items), spoiling(trick))
    assert found.interval[0] <= 0 <= found.interval[1] and abs(found.value) < 0.01


@pytest.mark.parametrize("others", [0, 6], ids=["few kinds of image", "each image with its own questions"])
def test_reading_the_answer_from_an_images_other_questions_gives_no_reliance(others):
    random, items = np.random.default_rng(0), []
    for case in range(200):
        items.append(row(case, 0, "Is there a polyp?", answer := yes_or_no(case)))
        items += [row(case, 1, "What colour is the polyp?", "red")] * (answer == "yes")
        items += [row(case, 2 + n, f"Sign {n}?", "no") for n in random.choice(30, others, replace=False)]

    def script(rows):
        has_polyp = {image for image, question in rows if "colour" in question}
        return ["yes" if "there" in question and image in has_polyp else "no" for image, question in rows]

    assert reliance_of(set_of(items), script).value == pytest.approx(0, abs=0.005)


def test_reading_the_words_of_an_images_other_questions_gives_no_reliance_and_is_a_shortcut():
    items = []
    for case in range(200):
        items.append(row(case, 0, "Is there a polyp?", answer := yes_or_no(case)))
        items.append(
            row(case, 1, f"Where is the {'polyp' if answer == 'yes' else 'fold'} of frame {case}?", "left")
        )

    def script(rows):
        has_polyp = {image for image, question in rows if "the polyp" in question}
        return ["yes" if "there" in question and image in has_polyp else "no" for image, question in rows]

    assert reliance_of(set_of(items, control_rows=False), script).value == pytest.approx(0, abs=0.005)
    assert "other questions" in [
        found.name for found in probe(task_with(), items, []).probes if found.is_shortcut
    ]


def test_reading_whether_an_image_has_an_array_gives_no_reliance_and_is_a_shortcut():
    items = [
        item._replace(media=(*item.media, "values.npy")) if item.references == ("yes",) else item
        for item in same_questions(200, asked=1)
    ]
    deep = {item.media[0] for item in items if item.media[1:]}
    found = reliance_of(set_of(items), lambda rows: ["yes" if image in deep else "no" for image, _ in rows])
    assert found.value == 0
    assert "file types" in [found.name for found in probe(task_with(), items, []).probes if found.is_shortcut]


def test_a_row_and_its_swap_are_scored_by_one_rule():
    """Where other rows' references had a say, the few that are swapped were scored more kindly."""
    items = [row(case, 0, "What is seen?", "mass") for case in range(100)]
    items += [row(case, 1, f"How large is finding {case}?", "large") for case in range(20)]
    test_set = set_of(items, metrics=["lenient_accuracy"], rank_by="lenient_accuracy", control_rows=False)
    assert reliance_of(test_set, lambda rows: ["large mass"] * len(rows)).value == 0


@pytest.mark.parametrize("asked", [1, 2])
def test_a_run_keeps_its_rank_by_reliance_when_a_control_row_is_deleted(challenge, asked):
    ranked = {"metrics": ["accuracy", "image_reliance"], "rank_by": "image_reliance"}
    before = set_of(items := own_questions(300, asked), **ranked)
    rows = [*before.items, *before.reliance.control_items]
    answers = map(Answer, looking([(item.media[0], item.inputs["question"]) for item in rows]))
    output = Output([*before.asked, *before.reliance.control_asked], as_output(list(answers)))
    del items[before.reliance.controls[0][0].row]
    old, new = (
        score_output(challenge, [rows], output)[Split.PUBLIC] for rows in (before, set_of(items, **ranked))
    )
    assert new.scores["image_reliance"] == pytest.approx(old.scores["image_reliance"], abs=0.06)
    assert old.scores["image_reliance"] > 0.1


def test_control_rows_cannot_be_told_from_real_ones_and_count_for_nothing_else(challenge, tmp_path):
    for split in (Split.PUBLIC, Split.PRIVATE):
        items = own_questions(200, 3, split=split)
        items = [item._replace(inputs={"question": f"{split} {item.inputs['question']}"}) for item in items]
        challenge.write_split(1, split, [item for at, item in enumerate(items) if at % 7])
    public, private = test_sets = challenge.test_sets(1)
    plan, with_other_images = plan_hidden(challenge, test_sets, tmp_path).shards
    assert (plan.is_apart, with_other_images.is_apart) == (False, True)
    rows = list(map(json.loads, plan.manifest.metadata.splitlines()))
    real = len(public.items) + len(private.items)
    assert real * 1.09 < len(rows) <= real * 1.1 and {tuple(one) for one in rows} == {tuple(rows[0])}
    asked = {}
    for one in rows:
        asked.setdefault(one["img_id"], []).append(one["question"])
    for own in asked.values():
        twins = [other for other in asked.values() if set(own) & set(other)]
        assert len(twins) <= 2 and all(sorted(own) == sorted(other) for other in twins)
        assert len({question.split()[0] for question in own}) == 1

    def scores(on_controls):
        right = {item.key: item.references[0] for one in test_sets for item in one.items}
        answers = [Answer(right.get(key, on_controls)) for key, _ in plan.asked]
        return score_output(challenge, test_sets, Output(plan.asked, as_output(answers)))[Split.PUBLIC]

    one, other = scores("yes"), scores("nothing")
    assert (one.scores, one.by_group) == (other.scores, other.by_group) and one.scores["accuracy"] == 1
    assert (other.image_reliance.value, other.image_reliance.method) == (1, "control rows")


def test_no_control_row_is_added_where_questions_repeat_or_the_task_wants_none():
    assert set_of(own_questions(200)).reliance.controls
    assert not set_of(same_questions(200)).reliance.controls
    assert not set_of(own_questions(200), control_rows=False).reliance.controls
    assert not set_of(own_questions(200), accepts=["file"]).reliance.controls


def test_it_is_not_measured_without_control_rows_known_questions_or_enough_cases():
    assert reliance_of(set_of(own_questions(200)), looking, with_controls=False) is None
    assert reliance_of(set_of(same_questions(8)), looking) is None
    items = [item._replace(inputs={}) for item in same_questions(100)]
    assert measure_rows(task_with(), items, [Answer("yes")] * len(items)).result.image_reliance is None


def test_a_patients_images_are_no_donors_for_each_other_and_order_does_not_matter():
    items = [item._replace(named_case=f"patient {n // 8}") for n, item in enumerate(same_questions(200))]
    test_set = set_of(items)
    assert all(items[a].case != items[b].case for a, b in zip(*test_set.reliance.swaps[:2], strict=True))
    one, other = reliance_of(test_set, looking), reliance_of(set_of(items[::-1]), looking)
    assert (one.value, *one.interval) == pytest.approx((other.value, *other.interval))
