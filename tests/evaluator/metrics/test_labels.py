from collections import Counter
from statistics import mean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluator.challenge.config import Task
from evaluator.metrics import METRICS
from evaluator.scoring.scores import score, weighted_sums
from tests.support.challenges import as_answer, as_answers, item

NAMES = ["accuracy", "precision", "recall", "f1"]
TASK = Task(number=1, title="t", kind="answers", metrics=NAMES, rank_by="f1", direction="higher")
PAIRS = st.lists(
    st.tuples(
        st.sets(st.sampled_from("abcd"), min_size=1), st.sets(st.sampled_from("abcde")), st.integers(1, 3)
    ),
    min_size=1,
    max_size=12,
)


def plain(pairs):
    """Labels that no reference has are false alarms, which the true labels share by how common they are."""
    true = Counter(label for truth, _ in pairs for label in truth)
    stray = sum(len(given - true.keys()) for _, given in pairs)
    per_label = []
    for label in true:
        hits = sum(label in truth and label in given for truth, given in pairs)
        precision = hits and hits / (
            sum(label in given for _, given in pairs) + stray * true[label] / true.total()
        )
        recall = hits / true[label]
        per_label.append((precision, recall, hits and 2 * precision * recall / (precision + recall)))
    return [mean(truth == given for truth, given in pairs), *map(mean, zip(*per_label, strict=True))]


@given(PAIRS, st.integers(1, 12))
def test_weighted_sums_equal_the_plain_definition_on_the_resample(pairs, kept):
    items = [item("; ".join(sorted(truth))) for truth, _, _ in pairs]
    answers = [as_answer(";".join(sorted(given))) for _, given, _ in pairs]
    weights = [times * (position < kept) for position, (_, _, times) in enumerate(pairs)]
    resample = [pair[:2] for pair, times in zip(pairs, weights, strict=True) for _ in range(times)]
    values = [
        METRICS[name].value(weighted_sums(np.array([weights]), METRICS[name].statistics(items, answers)))[0]
        for name in NAMES
    ]
    assert values == pytest.approx(plain(resample))


def test_order_case_spacing_and_wording_of_a_second_reference_do_not_matter():
    items = [item("pink; dark red", key="a"), item("2", "two", key="b")]
    assert score(TASK, items, as_answers({"a": " Dark  RED;pink.", "b": "Two"})).scores == dict.fromkeys(
        NAMES, 1.0
    )


def test_a_group_is_averaged_over_its_own_labels():
    rows = [("yes", "yes", "closed"), ("no", "yes", "closed"), ("red", "yes", "colour")]
    items = [
        item(truth, key=str(n), groups={"question_type": group}) for n, (truth, _, group) in enumerate(rows)
    ]
    result = score(TASK, items, {str(n): as_answer(row[1]) for n, row in enumerate(rows)})
    assert result.scores["precision"] == pytest.approx(1 / 9)
    assert result.by_group["question_type"]["closed"] == pytest.approx(
        {"n_total": 2, "accuracy": 0.5, "precision": 0.25, "recall": 0.5, "f1": 1 / 3}
    )
