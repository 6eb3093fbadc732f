import json

import pytest

from evaluator.errors import Failed
from evaluator.kinds import KINDS
from evaluator.kinds.faults import Fault, fault_of
from evaluator.kinds.medvqa015 import renumbered
from evaluator.kinds.untrusted import Decoder
from evaluator.limits import Limits
from tests.support.images import noise, png
from tests.support.repos import write_folder

LIMITS = Limits(answer_characters=9, candidates=2, images_per_prompt=2)
GOOD = {"index": 0, "answer": "yes", "explanation": "So."}


def written(*entries):
    return {"predictions_1.json": json.dumps({"predictions": entries})}


def images(*contents):
    return {f"generated_images/prompt0001_img{n:04d}.png": one for n, one in enumerate(contents, start=1)}


@pytest.mark.parametrize(
    ("kind", "files", "fault"),
    [
        ("answers", {"predictions_1.json/inside": ""}, Fault.NOT_A_FILE),
        ("answers", {"predictions_1.json": "{"}, Fault.NOT_JSON),
        ("answers", {"predictions_1.json": "[]"}, Fault.NO_LIST),
        ("answers", written({"index": 0}), Fault.BAD_ENTRY),
        ("answers", written(GOOD | {"index": Fault.NO_LIST}), Fault.UNKNOWN_INDEX),
        ("answers", written(GOOD, GOOD), Fault.INDEX_TWICE),
        ("answers", written(), Fault.ROWS_MISSING),
        ("answers", written(GOOD | {"answer": float("nan")}), Fault.NOT_TEXT),
        ("choices", written(GOOD | {"answer": None}), Fault.NOT_TEXT),
        ("choices", written(GOOD | {"answer": "x" * 10}), Fault.TOO_LONG),
        ("questions", written(GOOD | {"answer": []}), Fault.QUESTION_COUNT),
        ("questions", written(GOOD | {"answer": ["a", "b", "c"]}), Fault.QUESTION_COUNT),
        ("questions", written(GOOD | {"answer": ["a", None]}), Fault.NOT_TEXT),
        ("explained", written("yes"), Fault.BAD_ENTRY),
        ("explained", written({"index": 0, "answer": "yes"}), Fault.BAD_EXPLANATION),
        ("explained", written(GOOD | {"explanation": ["So."]}), Fault.BAD_EXPLANATION),
        ("explained", written(GOOD | {"explanation": "x" * 10}), Fault.TOO_LONG),
        ("explained", written(GOOD | {"confidence": 2}), Fault.BAD_CONFIDENCE),
        ("explained", written(GOOD | {"evidence": [{"type": "box", "data": [1]}]}), Fault.BAD_EVIDENCE),
        ("explained", written(GOOD | {"evidence": [{"type": "mask", "data": "no.png"}]}), Fault.BAD_EVIDENCE),
        ("images", images(b""), Fault.IMAGES_MISSING),
        ("images", images(b"", b"", b""), Fault.IMAGES_UNEXPECTED),
        ("images", images(b"", b""), Fault.IMAGE_DAMAGED),
        ("images", images(png(noise(0, (8, 8))), b""), Fault.IMAGE_SHAPE),
    ],
)
def test_an_invalid_output_names_its_kind_of_fault(tmp_path, kind, files, fault):
    with pytest.raises(Failed) as refusal:
        KINDS[kind].collect(write_folder(tmp_path, files), task=1, rows=1, limits=LIMITS, decoder=Decoder())
    assert fault_of(refusal.value.failure) == fault


def test_a_shuffled_prediction_that_fits_no_row_names_its_kind_of_fault():
    with pytest.raises(Failed) as refusal:
        renumbered([{"index": 1, "img_id": "a"}] * 2, [{"index": 0, "img_id": "a"}])
    assert fault_of(refusal.value.failure) == Fault.UNMATCHED
