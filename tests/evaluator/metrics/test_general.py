import json

import numpy as np
import pytest
from PIL import Image

from evaluator.items import Answer, Evidence
from evaluator.media.regions import pack
from evaluator.metrics.answers.regions import RegionOverlap
from tests.support.challenges import item
from tests.support.scores import value


@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        (
            "12 mm",
            ["1.2 cm", "12", "About 13 millimetres.", "12 x 8 mm", "twelve", "12mm"],
            ["1.2", "14 mm", "12 ml", "12 or 30", ""],
        ),
        ("two", ["2", "There are two lesions, one of 5 mm."], ["3", "2; 3"]),
        ("1,500.5 cm3", ["1500", "1.5 l"], ["1.5", "1500 mm3"]),
        ("<5mm", ["less than 5 mm"], [">5mm", "5 mm"]),
        ("0", ["zero", "none", "No polyps."], ["0.01", "no idea"]),
        ("5-10mm", ["0.5 to 1 cm", "7 mm"], ["5-100 mm", "11 mm", "7 inches"]),
        ("2", ["two", "\u4e24\u4e2a", "2 mm, 3 cm from the hilum"], ["2-9", "two or three", "not 2", "2, 3"]),
        ("150", ["one hundred and fifty"], ["one hundred"]),
        ("-40 HU", ["\u221242"], ["40"]),
        ("25", ["twenty-five"], ["twenty"]),
    ],
)
def test_numeric_reads_units_and_words(reference, right, wrong):
    assert [reply for reply in (*right, *wrong) if value("numeric", [item(reference)], [reply])] == right
    assert value("numeric", [item("liver")], ["2"]) is None


@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        (
            "yes",
            ["Yes, there is.", "yes. It may be old."],
            ["Maybe yes", "Yes or no", "Yes, possibly", "no", "I cannot say yes"],
        ),
        ("no", ["No, there is none.", "False"], ["Not sure", "Normal", "yes; no"]),
        (
            "liver",
            ["The organ shown is the liver.", "Liver"],
            ["liver or kidney", "liver, kidney", "Not the liver", "Is it the liver?"],
        ),
        ("no fatty liver", ["It shows no fatty liver."], ["fatty liver", "no"]),
        ("\u4e0d\u662f", ["\u5426", "\u4e0d\u662f\u3002"], ["\u662f\u7684"]),
    ],
)
def test_lenient_accuracy_takes_a_sentence_but_no_hedge(reader_model, reference, right, wrong):
    items = [item(reference, inputs={"question": "Which organ is shown?"}), item("kidney")]
    assert [reply for reply in (*right, *wrong) if value("lenient_accuracy", items, [reply, ""])] == right


@pytest.mark.parametrize(
    ("question", "reference", "right", "wrong"),
    [
        (
            "Is there a fracture?",
            "yes",
            ["There is a fracture.", "Yes, which may be old."],
            ["Probably yes", "Yes. Or maybe not."],
        ),
        ("Is there a fracture?", "yes", [], ["Is there a fracture", "There is no fracture."]),
        ("Is the bone intact?", "no", ["No, there is a crack or a break."], ["There is no fracture."]),
        (
            "Is the lung shown?",
            "lung",
            [],
            ["Is the lung shown", "Negative for lung", "lung heart brain colon spleen pancreas"],
        ),
        ("Which organs?", "Lung, Heart", ["Heart, Lung"], ["Heart"]),
    ],
)
def test_lenient_accuracy_reads_a_reply_with_its_question(reader_model, question, reference, right, wrong):
    items = [item(reference, inputs={"question": question})]
    assert [reply for reply in (*right, *wrong) if value("lenient_accuracy", items, [reply])] == right


def test_token_overlap_and_the_classic_metrics():
    one = [item("left lower lobe", groups={"answer_type": "open"})]
    names = ("token_recall", "token_f1", "llava-med/open_recall", "llava-med/closed_accuracy")
    assert [value(name, one, ["the lobe, left lobe is"]) for name in names] == pytest.approx(
        [2 / 3, 4 / 7, 3 / 4, None]
    )
    closed = [item(truth, groups={"answer_type": "closed"}) for truth in ("yes", "no")]
    assert value("llava-med/closed_accuracy", closed, ["yes", "yes"]) == 0.5
    choice = [item("B", inputs={"options": {"A": "CT", "B": "MRI"}})]
    assert [value("omnimedvqa/accuracy", choice, [reply]) for reply in ("an MRI scan", "B", "")] == [1, 0, 0]


def test_sensitivity_and_specificity_give_nothing_for_no_decision():
    items, replies = (
        [item(truth) for truth in ("yes", "yes", "no", "no", "liver")],
        ["Yes.", "no", "No", "unclear", "yes"],
    )
    assert [value(name, items, replies) for name in ("sensitivity", "specificity")] == [0.5, 0.5]


def test_calibration_equals_its_plain_definition():
    random = np.random.default_rng(0)
    confidence, is_right = random.random(500), random.random(500) < 0.6
    answers = [
        Answer("yes" if right else "no", confidence=sure)
        for sure, right in zip(confidence, is_right, strict=True)
    ]
    bins = [(confidence * 10).astype(int) == n for n in range(10)]
    plain = sum(own.mean() * abs(confidence[own].mean() - is_right[own].mean()) for own in bins)
    assert value("calibration", [item("yes")] * 500, answers) == pytest.approx(plain)
    assert value("brier", [item("yes")] * 500, answers) == pytest.approx(
        np.mean((confidence - is_right) ** 2)
    )
    assert value("calibration", [item("yes")], ["no"]) == 1


def test_dice_and_iou_take_masks_and_boxes_against_several_annotators():
    (mask := Image.new("L", (20, 10))).paste(1, (0, 0, 5, 10))
    annotators = [[("box", (0, 0, 20, 20))], [("mask", pack(mask, "mask"))], []]
    items = [item("x", inputs={"regions": {"size": (40, 20), "annotators": annotators}}), item("unmarked")]
    answers = [Answer("", evidence=(Evidence("box", (0, 0, 10, 20)),))] * 2
    found = [
        value(RegionOverlap(name, against), items, answers)
        for name in ("dice", "iou")
        for against in ("mean", "best", "majority")
    ]
    assert found == pytest.approx([(2 / 3 + 1) / 3, 1, 1, 1.5 / 3, 1, 1])


def test_deltableu_equals_the_official_code(scoring_data):
    for case in json.loads((scoring_data / "deltableu.json").read_text())["cases"]:
        items = [item(*row["references"], weights=tuple(row["weights"] or ())) for row in case["rows"]]
        ours = value("mediqa/deltableu", items, [row["answer"] for row in case["rows"]])
        assert ours == pytest.approx(case["deltableu"], abs=1e-6), case["case"]
