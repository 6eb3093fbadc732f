import numpy as np
import pytest

from evaluator.audit.power import cases_needed, detectable_gap
from evaluator.audit.shortcuts import probe
from evaluator.benchmarks import find_config, format_of
from tests.support.populations import choice_items, open_items, row, task_with

CHOICES = task_with(
    kind="choices", metrics=["choice_accuracy"], rank_by="choice_accuracy", extra_columns=["site"]
)
OPEN = task_with(extra_columns=["site", "age"])


def sizes_of(items, seed=0):
    sides = np.random.default_rng(seed).choice([256, 512, 640], len(items))
    return [(int(sides[int(item.media[0][:32], 16)]), 512, 1) for item in items]


def shortcuts(task, items, sizes=None):
    return {one.name for one in probe(task, items, sizes or sizes_of(items)).probes if one.is_shortcut}


def rewritten(change):
    def plant(random, texts, right, case):
        texts[right] = change(texts[right]) if random.random() < 0.5 else texts[right]
        return texts, right, {}

    return plant


@pytest.mark.parametrize(
    ("name", "plant"),
    [
        (
            "option position",
            lambda random, texts, right, case: (texts, 2 if random.random() < 0.3 else right, {}),
        ),
        ("option length", rewritten(lambda text: text + " of the lobe")),
        ("option wording", rewritten(str.capitalize)),
        (
            "commonest answer",
            lambda _, texts, right, case: (texts, texts.index("cyst") if "cyst" in texts else right, {}),
        ),
        ("column site", lambda _, texts, right, case: (texts, right, {"site": texts[right][:2]})),
        ("row order", lambda _, texts, right, case: (texts, case * 4 // 300, {})),
        (
            "question words",
            lambda _, texts, right, case: (texts, right, {"question": f"Is it like a {texts[right]}?"}),
        ),
    ],
)
def test_a_planted_shortcut_in_options_is_found(name, plant):
    assert name in shortcuts(CHOICES, choice_items(0, plant=plant))


@pytest.mark.parametrize(
    ("name", "plant"),
    [
        ("commonest answer", lambda random, answer, case: ("no" if random.random() < 0.7 else answer, {})),
        (
            "question words",
            lambda _, answer, case: (
                answer,
                {"question": f"Is {case} {'small' if answer == 'no' else 'large'}?"},
            ),
        ),
        (
            "column site",
            lambda _, answer, case: (answer, {"site": "clinic" if answer == "yes" else "screening"}),
        ),
        (
            "column age",
            lambda random, answer, case: (answer, {"age": random.normal(70 if answer == "yes" else 40, 8)}),
        ),
        ("row order", lambda _, answer, case: ("yes" if case < 150 else "no", {})),
        ("row order", lambda _, answer, case: ("yes" if case % 2 else "no", {})),
    ],
)
def test_a_planted_shortcut_in_answers_is_found_and_no_other(name, plant):
    items = open_items(0, plant=plant)
    items = [item for item in items if item.key.endswith("-0")] if name == "row order" else items
    assert shortcuts(OPEN, items) == {name}


def test_an_images_size_and_its_other_questions_can_be_shortcuts():
    items = open_items(0)
    is_yes = {item.case for item in items if item.references == ("yes",)}
    assert shortcuts(OPEN, items, [(512, 512 + 9 * (item.case in is_yes), 1) for item in items]) == {
        "image size"
    }
    kept = [item for item in items if item.case in is_yes or "colour" not in item.inputs["question"]]
    assert "other questions" in shortcuts(OPEN, kept)


def test_what_only_holds_within_a_case_is_no_shortcut():
    """A patient's rows share their answer and their site, which a split by row would learn."""
    answers = np.random.default_rng(0).choice(["yes", "no"], 100)
    items = [
        row(case, n, "Is it?", answers[case], site=f"ward {case}", age=1)
        for case in range(100)
        for n in range(12)
    ]
    assert shortcuts(OPEN, items) == set()


@pytest.mark.slow
@pytest.mark.parametrize(("task", "make"), [(CHOICES, choice_items), (OPEN, open_items)])
def test_at_least_95_of_100_clean_sets_have_none(task, make):
    found = [
        shortcuts(task, items := make(seed, 60 + 4 * seed), sizes_of(items, seed)) for seed in range(100)
    ]
    print([one for one in found if one])
    assert sum(map(bool, found)) <= 5


def test_the_option_texts_of_mm_neuroonco_give_its_answers_away(scoring_data):
    task = find_config("mm-neuroonco").task(1)
    items = format_of(task).references(
        scoring_data / "real/mm-neuroonco/mm-neuroonco_benchmark_closed_v1.0.json"
    )
    found = probe(task, items, [])
    (wording,) = [one for one in found.probes if one.name == "option wording"]
    print(found.chance, found.probes)
    assert wording.is_shortcut and wording.score > 2 * found.chance


def test_the_detectable_gap_is_detected_four_times_in_five_and_counts_cases():
    items = [row(case, 0, "Is it?", "yes") for case in range(1000)]
    gap = detectable_gap(items)
    chances = [0.1 - gap / 2, 0.8, 0.1 + gap / 2]
    gains = np.random.default_rng(0).choice([-1, 0, 1], (2000, len(items)), p=chances)
    assert np.mean(gains.mean(axis=1) > 1.96 * gains.std(axis=1) / len(items) ** 0.5) == pytest.approx(
        0.8, abs=0.03
    )
    assert cases_needed(gap / 2, cases=1000, detectable=gap) == 4000
    assert detectable_gap([row(case // 10, case, "Is it?", "yes") for case in range(1000)]) > 1.5 * gap


@pytest.mark.parametrize("rows", [1, 2, 30])
@pytest.mark.parametrize("value", [{"a": 1}, [1, 2], None, ""])
def test_any_column_and_any_size_can_be_audited(rows, value):
    assert shortcuts(
        OPEN,
        [row(n, 0, "", ("yes", "no")[n < rows / 2 and n % 3 > 0], site=value, age=n) for n in range(rows)],
    ) <= {"commonest answer"}
