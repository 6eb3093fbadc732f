"""The replies are model-written, after the habits of real models."""

import runpy
import subprocess
from unittest.mock import patch

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from evaluator.items import Answer
from evaluator.scoring.scores import score
from tests.support.challenges import item
from tests.support.needs import SCORING
from tests.support.populations import task_with
from tests.support.servers import MEDVQA, medvqa

LESIONS = {"A": "cyst", "B": "abscess", "C": "glioblastoma multiforme", "D": "well differentiated carcinoma"}


def credited(question, references, reply, metric="lenient_accuracy", **inputs):
    """The references for which the reply gets full marks."""
    task = task_with(metrics=[metric], rank_by=metric, kind="choices" if inputs else "answers")
    rows = [item(reference, inputs={"question": question, **inputs}) for reference in references]
    return [
        row.references[0] for row in rows if score(task, [row], {row.key: Answer(reply)}).scores[metric] == 1
    ]


@pytest.mark.parametrize(
    ("question", "reply", "says"),
    [
        ("Is there a pneumothorax?", "Based on the X-ray, there is no pneumothorax.", "no"),
        ("Is there a pneumothorax?", "No effusion. There is a large pneumothorax on the left.", "yes"),
        ("Is the liver normal?", "The liver in this scan is not normal.", "no"),
        ("Is the bone intact?", "There is no fracture.", "yes"),
        ("Does it look abnormal?", "The chest film appears to be normal.", "no"),
        ("Is there a mass?", "I cannot give a diagnosis, but the image shows no sign of a mass.", "no"),
        ("Is there a mass?", "**Lungs:** They are clear.\n**Impression:** I do not see a mass.", "no"),
        ("Is there a mass?", "I'm unable to determine if there is a mass. Please consult a doctor.", None),
        ("Is there a mass?", "There may or may not be a mass.", None),
        ("Is there a mass?", "Is there a mass", None),
        ("Is there a fracture?", "The weather is nice today.", None),
    ],
)
@pytest.mark.parametrize("metric", ["lenient_accuracy", "accuracy", "token_f1"])
def test_a_sentence_is_credited_for_the_decision_that_it_gives(reader_model, metric, question, reply, says):
    assert credited(question, ["yes", "no"], reply, metric) == ([says] if says else [])


@pytest.mark.parametrize(
    ("says", "replies"),
    [
        (["yes"], ["Yes", "yes, there is", "Present", "Small left effusion", "Based on the image, yes."]),
        (["no"], ["No.", "No there is not", "No effusion", "Effusion: absent", "Not visible.", "False"]),
        (
            [],
            ["yes or no", "Yes, possibly", "No idea", "Not sure", "No fracture", "left lung", "", "yes; no"],
        ),
    ],
)
def test_a_bare_decision_needs_no_model(says, replies):
    found = {reply: credited("Is there an effusion?", ["yes", "no"], reply) for reply in replies}
    assert found == dict.fromkeys(replies, says)


@pytest.mark.parametrize(
    ("question", "reply", "right", "wrong"),
    [
        ("Which modality is it?", "It was taken with computed tomography.", "CT", "MRI"),
        ("What plane is this?", "The image is in the transverse plane.", "axial", "coronal"),
        ("Which lung is abnormal?", "The left lung appears to be abnormal.", "left lung", "right lung"),
        (
            "Where is it?",
            "It is located in the lower lobe of the left lung.",
            "left lower lobe",
            "right lung",
        ),
        ("Which is bigger, kidney or liver?", "The kidney is larger than the liver.", "kidney", "liver"),
        ("Is the mass cystic or solid?", "The mass is solid rather than cystic.", "solid", "cystic"),
        ("What is seen?", "Pneumonia is not seen, but there is a large effusion.", "effusion", "pneumonia"),
        ("What is seen?", "There is no pneumothorax.", "no pneumothorax", "pneumothorax"),
        ("What is seen?", "It could be pneumonia or edema.", None, "edema"),
        ("How many polyps?", "There are two polyps in this 3D view.", "2", "3"),
        ("How large is it?", "On slice 45 the nodule measures about 1.2 cm.", "12 mm", "45"),
    ],
)
def test_an_open_answer_is_found_in_its_sentence(reader_model, question, reply, right, wrong):
    references = [reference for reference in (right, wrong) if reference]
    assert credited(question, references, reply) == ([right] if right else [])


@pytest.mark.parametrize(
    ("reply", "says"),
    [
        ("The most likely diagnosis is (B) abscess. A cyst would have a thin wall.", "B"),
        ("The most likely cause is a cyst. The other options, abscess and infarct, are less likely.", "A"),
        ("A cyst would be darker. This mass is an abscess, given its rim.", "B"),
        ("Although a cyst can look alike, the diffusion makes this an abscess.", "B"),
        ("The slide shows a well-differentiated carcinoma.", "D"),
        ("The lesion is best described as a glioblastoma.", "C"),
        ("A cyst has a wall. An abscess has a rim.", None),
        ("I can see two views, marked B and C, of one brain.", None),
        ("The figure has panels labeled A, B, and C.", None),
        ("I'm sorry, I can't determine the answer from the image.", None),
    ],
)
def test_a_choice_is_found_among_remarks(reader_model, reply, says):
    found = credited("What is the lesion?", LESIONS, reply, "choice_accuracy", options=LESIONS)
    assert found == ([says] if says else [])


def test_yes_and_no_as_options_are_read_as_a_decision(reader_model):
    options = {"A": "Yes", "B": "No"}
    replies = ["B", "No", "There is no sign of a mass.", "No effusion. There is a large mass."]
    found = [
        credited("Is there a mass?", "AB", reply, "choice_accuracy", options=options) for reply in replies
    ]
    assert found == [["B"], ["B"], ["B"], ["A"]]


PIECES = [
    *("yes", "no", "Yes,", "No.", "A", "(B)", "cyst", "abscess", "solid", "cystic", "or", "not", "but"),
    *("there is a mass", "there is no mass", "It is", "Answer:", "Final answer:", "\n\n", "\n", ";", "."),
    *("</th`ink>", "</think>", "<think>", "<answer>", "</answer>", "\\boxed{", "}", "**", "`", "<|im_end|>"),
    *("\u662f", "\u4e0d\u662f", "Explanation:", "[", '"', "]"),
]
REPLIES = st.builds(str.join, st.sampled_from(["", " ", " "]), st.lists(st.sampled_from(PIECES), max_size=7))


@settings(max_examples=75)
@given(REPLIES)
@example("yes\n\n</th`ink>no")
@example("solid\n\n</th`ink>cystic")
@example("cystic solid")
def test_no_reply_is_credited_for_two_references_of_a_closed_question(reader_folder, reply):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEDVQA_READER", str(reader_folder))
        for metric in ("lenient_accuracy", "accuracy", "answer_accuracy"):
            assert len(credited("Is there a mass?", ["yes", "no"], reply, metric)) < 2
            assert len(credited("Is the mass cystic or solid?", ["cystic", "solid"], reply, metric)) < 2
        for metric in ("lenient_accuracy", "choice_accuracy"):
            assert len(credited("What is it?", LESIONS, reply, metric, options=LESIONS)) < 2


@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        ("0.5", ["\\boxed{\\frac{1}{2}}", "1/2", "50%", "one half", "\u00bd"], ["1", "2/1"]),
        ("2.5 cm", ["2\u00bd cm", "2 1/2 cm", "25 mm", "$2\\frac{1}{2}\\,\\mathrm{cm}$"], ["21/2 cm"]),
        ("6 cm2", ["\\boxed{600\\ \\text{mm}^{2}}", "6 cm\u00b2"], ["6 cm", "600 cm2"]),
        ("12 x 8 mm", ["8 by 12 mm", "1.2 cm \u00d7 8 mm", "$12 \\times 8$ mm"], ["12 x 30 mm", "12 mm"]),
        ("3", ["This CT shows three lesions."], ["This 3D CT shows 5 lesions.", "the 3rd, of a 3-year-old"]),
        ("-10 to -5 HU", ["\u22127 HU", "between -10 and -5"], ["7 HU"]),
        ("1500.5", ["1,500.5 cm3", "1.5e3"], ["1,5", "T1500"]),
    ],
)
def test_a_number_is_read_whole_with_its_unit(reference, right, wrong):
    assert [
        reply for reply in (*right, *wrong) if credited("How much?", [reference], reply, "numeric")
    ] == right


def status_of(script):
    """Of a check that takes the command's path. Each of its many starts of that is forked."""
    run = subprocess.run

    def run_forked(command, **options):
        is_ours = command[0] == str(MEDVQA)
        return medvqa(*command[1:], cwd=options["cwd"]) if is_ours else run(command, **options)

    with (
        patch("subprocess.run", run_forked),
        patch("sys.argv", [str(script), str(MEDVQA)]),
        pytest.raises(SystemExit) as ended,
    ):
        runpy.run_path(str(script), run_name="__main__")
    return ended.value.code


def test_real_models_replies_are_read_as_well_as_is_promised(scoring_data, reader_model):
    assert status_of(SCORING.with_name("replies") / "read.py") == 0


@pytest.mark.slow
def test_the_inputs_that_once_went_wrong_are_right(scoring_data, reader_model, sandboxed):
    assert status_of(SCORING.with_name("field") / "try.py") == 0
