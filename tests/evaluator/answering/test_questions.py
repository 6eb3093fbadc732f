import nibabel
import numpy as np
import pytest
from pydantic import ValidationError

from evaluator.answering.questions import files_of, question_of
from evaluator.answering.scans import load_scans
from evaluator.answering.settings import Asking
from evaluator.benchmarks import find_config
from evaluator.challenge.config import Task


def asked(row, asking=None):
    return question_of(row, asking or Asking(), None)


def asking_of(preset, task):
    return Asking(**find_config(preset).task(task).asking.model_dump())


def test_e_is_offered_only_where_a_question_has_it():
    two = asked({"question": "Is it?", "options": {"A": "yes", "B": "no"}})
    assert two.prompt == "Is it?\nA. yes\nB. no\nAnswer with one letter: A, B."
    assert "E. None" in asked({"question": "Which?", "options": dict.fromkeys("ABCDE", "None")}).prompt


@pytest.mark.parametrize(
    ("question", "wanted"),
    [
        ("<image>\nIs it?", "Is it?"),
        ("Is it?<|image|>", "Is it?"),
        ("Is<image 2>larger?", "Is image 2 larger?"),
        ("What is {question} or {sex}?", "What is {question} or {sex}?"),
    ],
)
def test_a_question_loses_its_mark_for_the_image_and_nothing_else(question, wanted):
    assert asked({"question": question}).prompt == f"{wanted}\nAnswer briefly."


CT_ROW = {
    "question": "How large?",
    "views": ["volume", "slice", "video"],
    "file_names": ["v.nii.gz", "s.png", "f1.png", "f2.png"],
    "sex": "F",
    "age": None,
    "spacing": [0.8, 0.8, 5],
    "shape": "(512, 512, 90)",
}


@pytest.mark.parametrize(
    ("view", "files"),
    [("", ("v.nii.gz",)), ("slice", ("s.png",)), ("video", ("f1.png", "f2.png")), ("other", ("v.nii.gz",))],
)
def test_a_model_is_shown_the_one_view_that_the_task_names(view, files):
    assert files_of(CT_ROW, Asking(view=view)) == files


def test_deeptumorvqa_shows_the_slice_and_gives_the_spacing_where_a_number_is_asked():
    asking = asking_of("deeptumorvqa", 2)
    view = find_config("deeptumorvqa").task(2).gives
    row = CT_ROW | {"views": [view], "file_names": ["s.png"]}
    number, decision = (asked(row | {"reply_type": kind}, asking) for kind in ("numeric", "binary"))
    assert view == "slice" and "This is one axial slice" in number.prompt
    assert "0.8, 0.8, 5" in number.prompt and "(512, 512, 90)" in number.prompt
    assert "Sex: F" in number.prompt and "Age" not in number.prompt
    assert "0.8" not in decision.prompt
    assert (number.allowed, decision.allowed) == ([], ["yes", "no"])


@pytest.mark.parametrize(
    ("reply", "lacks"),
    [("Yes.", False), ("There is no cyst", False), ("A", True), ("<think>yes", True), ("Nothing", True)],
)
def test_a_closed_question_knows_a_reply_without_an_answer(reply, lacks):
    closed = Asking(prompt=[{"text": "{question}", "allowed": ["yes", "no"]}])
    assert asked({"question": "Is it?"}, closed).lacks_answer(reply) == lacks
    assert not asked({"question": "Is it?"}).lacks_answer(reply)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (
            {"asking": {"prompt": "{question}\n{diagnosis}"}},
            "names 'diagnosis', so extra_columns must list it",
        ),
        ({"asking": {"prompt": ["{question}", {"text": "", "when": {"answer": "no"}}]}}, "names 'answer'"),
        ({"asking": {"prompt": "Answer."}}, "must hold {question}"),
        ({"asking": {"prompt": "{question}"}, "kind": "choices"}, "must hold {options}"),
        ({"asking": {"view": "slice"}}, 'needs "views" in extra_columns'),
        ({"asking": {"window": [40, 0]}}, "width must be above 0"),
        ({"accepts": ["model"], "kind": "explained"}, "a model only answers questions"),
    ],
)
def test_a_task_that_cannot_be_asked_is_refused(more, words):
    task = {"number": 1, "title": "T", "kind": "answers", "metrics": ["accuracy"], "rank_by": "accuracy"}
    with pytest.raises(ValidationError) as refusal:
        Task.model_validate(task | {"direction": "higher"} | more)
    assert words in str(refusal.value)


def sheet_of(voxels, folder):
    nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(folder / "a.nii.gz")
    (sheet,) = load_scans([folder / "a.nii.gz"], Asking.window)
    return sheet.convert("L")


def test_a_volume_becomes_windowed_slices_from_the_head_with_the_patients_right_on_the_left(tmp_path):
    voxels = np.full((4, 4, 9), -1000, np.int16)
    voxels[2:, :, 8], voxels[:, :, 0] = 500, 40
    sheet = sheet_of(voxels, tmp_path)
    assert [sheet.getpixel(place) for place in ((20, 100), (320, 100), (900, 900))] == [255, 0, 127]


def test_each_volume_of_a_file_with_several_is_shown(tmp_path):
    voxels = np.zeros((8, 8, 5, 4), np.int16) + np.array([-160, -60, 40, 240], np.int16)
    assert set(np.unique(sheet_of(voxels, tmp_path))) == {0, 63, 127, 255}


@pytest.mark.parametrize("scale", [1, 1e-4])
def test_an_mri_keeps_its_contrast_on_any_scale(tmp_path, scale):
    voxels = np.zeros((8, 8, 9), np.float32)
    voxels[:4, :, :], voxels[:2, :, :], voxels[7, 0, 0] = 600 * scale, 1200 * scale, np.nan
    sheet = sheet_of(voxels, tmp_path)
    assert [sheet.getpixel((x, 200)) for x in (60, 210, 300)] == pytest.approx([0, 127, 255], abs=8)
