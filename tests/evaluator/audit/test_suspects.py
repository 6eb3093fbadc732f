import numpy as np
import pytest

from evaluator.audit.suspects import compare_answers
from evaluator.items import Answer
from tests.support.populations import row, set_of


@pytest.mark.parametrize(
    ("answers", "hardness", "least"),
    [
        (["yes", "no"], [1, 1], 16),
        (["red", "pink", "white", "none"], [0.7, 2.2], 16),
        # With two answers, entries that all fail on a hard row cannot but agree.
        (["yes", "no"], [0.7, 2.2], 14),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_most_of_20_wrong_references_in_1000_are_among_the_first_25(answers, hardness, least, seed):
    """Eight entries are right on 70 to 90% of the rows, and two guess. A fifth of the rows may be harder."""
    random, count = np.random.default_rng(seed), len(answers)
    truth, hardness = random.integers(count, size=1000), random.choice(hardness, 1000, p=[0.8, 0.2])

    def mistaken(is_wrong):
        return (truth + is_wrong * random.integers(1, count, size=1000)) % count

    wrong = random.choice(1000, 20, replace=False)
    items = [
        row(n, 0, "What is it?", answers[one]) for n, one in enumerate(mistaken(np.isin(range(1000), wrong)))
    ]
    errors = [*(share * hardness for share in np.linspace(0.1, 0.3, 8)), 1 - 1 / count, 1 - 1 / count]
    entries = {
        f"team {n}": [
            Answer(f"{answers[one].capitalize()}." if n % 2 else answers[one])
            for one in mistaken(random.random(1000) < own)
        ]
        for n, own in enumerate(errors)
    }
    found = compare_answers(set_of(items), entries)
    right = {items[n].key: answers[truth[n]] for n in wrong}
    hits = [one for one in found.suspects[:25] if one.row.key in right]
    print(len(hits))
    assert len(hits) >= least and not {"team 8", "team 9"} & set(found.strong)
    assert all(one.proposed.lower().strip(".") == right[one.row.key] for one in hits)


def test_an_answer_that_the_metric_takes_is_no_suspect_and_the_extremes_are_listed(reader_model):
    items = [row(n, 0, "What is it?", answer) for n, answer in enumerate(["polyp", "ulcer", "cyst", "scar"])]
    said = ["It is a polyp.", "blood", "cyst"]
    entries = {team: list(map(Answer, [*said, last])) for team, last in (("ada", "scar"), ("bob", "clip"))}
    found = compare_answers(set_of(items, metrics=["lenient_accuracy"], rank_by="lenient_accuracy"), entries)
    assert [(one.row.key, one.proposed, one.agreeing) for one in found.suspects] == [
        ("public-1-0", "blood", 2)
    ]
    assert [[one.references for one in own] for own in (found.everyone_right, found.nobody_right)] == [
        [["polyp"], ["cyst"]],
        [["ulcer"]],
    ]
