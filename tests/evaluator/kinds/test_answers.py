import json
import os

import pytest

from evaluator.errors import Failed, Reason
from evaluator.kinds import KINDS
from evaluator.kinds.untrusted import Decoder
from evaluator.limits import Limits

ANSWERS = KINDS["answers"]
FIRST = '{"index": 0, "answer": "a"}'


def collect(folder):
    return ANSWERS.collect(
        folder, task=1, rows=2, limits=Limits(output_mb=1, answer_characters=50), decoder=Decoder()
    )


def test_rows_pair_by_index_numbers_stay_as_written_and_other_keys_are_dropped(tmp_path):
    text = f'{{"public_scores": {{"accuracy": 1}}, "predictions": [{{"index": 1, "answer": 2.50}}, {FIRST}]}}'
    (tmp_path / "predictions_1.json").write_text(text, encoding="utf-8-sig")
    expected = [{"index": 0, "answer": "a"}, {"index": 1, "answer": "2.50"}]
    assert json.loads(collect(tmp_path)) == {"predictions": expected}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (FIRST, "1 of 2 rows have no answer: index 1"),
        (f"{FIRST}, {FIRST}", "index 0 appears more than once"),
        (FIRST + ', {"index": 2, "answer": "b"}', "'2' is not a whole number from 0 to 1"),
        (FIRST + ', {"index": -1, "answer": "b"}', "'-1' is not a whole number"),
        (FIRST + ', {"index": true, "answer": "b"}', "'True' is not a whole number"),
        (FIRST + ', {"index": 1, "answer": null}', "index 1 must be text, not null"),
        (FIRST + ', {"index": 1, "answer": NaN}', "index 1 must be text"),
        (FIRST + ', {"index": 1, "answer": "' + "x" * 51 + '"}', "has 51 characters"),
        (FIRST + ', "b"', "number 2 must be an object"),
        (FIRST + ",", "not JSON.*line 1"),
        pytest.param("[" * 100_000, "not JSON", id="deep"),
    ],
)
def test_bad_predictions_are_refused_with_the_cause(tmp_path, entries, message):
    (tmp_path / "predictions_1.json").write_text(f'{{"predictions": [{entries}]}}')
    with pytest.raises(Failed, match=message):
        collect(tmp_path)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: None, Reason.OUTPUT_MISSING),
        (lambda path: path.symlink_to(__file__), Reason.OUTPUT_INVALID),
        (os.mkfifo, Reason.OUTPUT_INVALID),
        (os.mkdir, Reason.OUTPUT_INVALID),
        (lambda path: path.write_bytes(b" " * (2**20 + 1)), Reason.OUTPUT_TOO_LARGE),
    ],
)
def test_only_a_regular_file_within_the_limit_is_read(tmp_path, make, reason):
    make(tmp_path / "predictions_1.json")
    with pytest.raises(Failed) as refusal:
        collect(tmp_path)
    assert refusal.value.failure.reason == reason
    assert "not JSON" not in str(refusal.value)


def test_a_flood_of_tiny_values_is_refused_before_it_is_parsed():
    with pytest.raises(Failed, match="commas and brackets"):
        ANSWERS.parse(b"[" + b"[[]]," * 400_000 + b"0]", rows=2, limits=Limits())
