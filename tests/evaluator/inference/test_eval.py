import json
import subprocess

import nibabel
import numpy as np
import pytest

from evaluator.answering import Settings, load_scans, prompt_for
from evaluator.benchmarks import find_config, format_of
from evaluator.benchmarks.runs import read_run
from evaluator.encoders import has_vision
from evaluator.errors import InputError
from evaluator.importing.sources import Source
from evaluator.inference import run
from evaluator.inference.questions import read_questions
from evaluator.scoring.scores import score
from tests.support.needs import need
from tests.support.radiology import model_written_question, radiology_images
from tests.support.repos import write_folder
from tests.support.servers import MEDVQA, medvqa, until
from tests.support.sources import stand_in

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.mark.slow
@pytest.mark.heavy
def test_smolvlm_killed_in_mid_line_and_resumed_gives_the_summary_of_an_unbroken_run(scoring_data, tmp_path):
    need(has_vision(), "the vision extra is not installed")
    images, entries = radiology_images(scoring_data), []
    write_folder(tmp_path / "images", {f"scans/{name}.jpg": data for name, data in images.items()})
    for number, name in enumerate(list(images)[:9], start=1):
        kind, question, answer = model_written_question(name)
        choices = (
            ["yes", "no"] if kind == "yes/no" else ["hand", "foot", "chest", "shoulder", "None of the above"]
        )
        pair = {
            "question_type": kind,
            "question": question,
            "options": dict(zip("ABCDE", choices, strict=False)),
        }
        entries.append(
            {"id": number, "image_path": f"scans/{name}.jpg", "vqa_pairs": [pair | {"answer": answer}]}
        )
    (tmp_path / "closed.json").write_text(json.dumps(entries))
    flags = [
        *(
            "eval",
            "--model_dir",
            MODEL,
            "--json_path",
            tmp_path / "closed.json",
            "--data_root",
            tmp_path / "images",
        ),
        *("--out_dir", tmp_path, "--dtype=float32", "--max_images=4", "--batch_size=2", "--max_new_tokens=6"),
        *("--processor", '{"do_image_splitting": false}'),
    ]
    assert (done := medvqa(*flags, "--run_tag=whole")).returncode == 0, done.stderr
    lines = tmp_path / "preds_broken.jsonl"
    with subprocess.Popen([MEDVQA, *flags, "--run_tag=broken"], stderr=subprocess.DEVNULL) as process:
        until(lambda: lines.exists() and lines.read_text().count("\n") >= 2, 300)
        process.kill()
    assert not (tmp_path / "summary_broken.json").exists()
    whole = (tmp_path / "preds_whole.jsonl").read_text()
    lines.write_text(whole[: len(lines.read_text()) + 25])

    assert medvqa(*flags, "--run_tag=broken", "--resume").returncode == 0
    summary = (tmp_path / "summary_broken.json").read_text()
    print(summary, whole)
    assert (summary, lines.read_text()) == ((tmp_path / "summary_whole.json").read_text(), whole)
    assert (json.loads(summary)["questions"], json.loads(summary)["unanswered"]) == (4, 0)
    assert str(tmp_path) not in summary + whole


class Parrot:
    """Stands in for a model where the files around it are what is tested."""

    def __init__(self, settings):
        pass

    def reply(self, images, prompts):
        return ["Answer: B" if "one letter" in prompt else "yes" for prompt in prompts]


@pytest.mark.parametrize(
    ("competition", "number", "source"),
    [
        ("mm-neuroonco", 1, "real/mm-neuroonco/mm-neuroonco_benchmark_closed_v1.0.json"),
        ("mm-neuroonco", 2, "real/mm-neuroonco/mm-neuroonco_benchmark_open_v1.0.json"),
        ("gi-2025", 1, "golden/gi-2025/1/noisy/references.jsonl"),
        ("vqa-med-2021", 1, "real/vqa-med-2021/Task1-VQAnswering2021-Test-ReferenceAnswers-4Evaluator.txt"),
        ("deeptumorvqa", 1, "golden/deeptumorvqa/1/perfect/references.json"),
    ],
)
def test_the_predictions_are_a_run_file_of_their_benchmark(
    scoring_data, tmp_path, monkeypatch, competition, number, source
):
    monkeypatch.setattr(run, "_load", Parrot)
    task = find_config(competition).task(number)
    items, given = (
        format_of(task).references(scoring_data / source),
        Source(str(scoring_data / source), tmp_path),
    )
    first, second, *_ = dict.fromkeys(item.image_key for item in items)
    stand_in(tmp_path / (first if "." in first else f"{first}.png"))
    with pytest.raises(InputError, match="1 images cannot be read") as refusal:
        read_questions(task, given, [], most_images=2)
    assert second in str(refusal.value)

    questions, settings = read_questions(task, given, [], most_images=1), Settings("a/b")
    scores = run.run_model(task, questions, settings, tmp_path, "t", resume=False, advance=int)
    items = [item for item in items if item.image_key == first]
    assert scores == score(task, items, read_run(task, tmp_path / "preds_t.jsonl", items))
    with pytest.raises(InputError, match="Pass --resume"):
        run.run_model(task, questions, settings, tmp_path, "t", resume=False, advance=int)
    for other in (Settings("a/other"), Settings("a/b", max_new_tokens=1)):
        with pytest.raises(InputError, match="not from this model"):
            run.run_model(task, questions, other, tmp_path, "t", resume=True, advance=int)


def test_e_is_offered_only_where_a_question_has_it():
    assert (
        prompt_for("Is it?", {"A": "yes", "B": "no"})
        == "Is it?\nA. yes\nB. no\nAnswer with one letter: A, B."
    )
    assert "E. None" in prompt_for("Which?", dict.fromkeys("ABCDE", "None"))


def test_a_volume_becomes_windowed_slices_from_the_head_with_the_patients_right_on_the_left(tmp_path):
    voxels = np.full((4, 4, 9), -1000, np.int16)
    voxels[2:, :, 8], voxels[:, :, 0] = 500, 40
    nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(tmp_path / "ct.nii.gz")
    sheet = load_scans([tmp_path / "ct.nii.gz"], (40, 400))[0].convert("L")
    assert [sheet.getpixel(place) for place in ((20, 100), (320, 100), (900, 900))] == [255, 0, 127]


@pytest.mark.parametrize(
    ("question", "asked"),
    [
        ("<image>\nIs it?", "Is it?"),
        ("Is it?<|image|>", "Is it?"),
        ("Is<image 2>larger?", "Is image 2 larger?"),
    ],
)
def test_a_question_loses_its_mark_for_the_image(question, asked):
    assert prompt_for(question, None) == f"{asked}\nAnswer briefly."


def test_each_volume_of_a_file_with_several_is_shown(tmp_path):
    voxels = np.zeros((8, 8, 5, 4), np.int16) + np.array([-160, -60, 40, 240], np.int16)
    nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(tmp_path / "a.nii.gz")
    (sheet,) = load_scans([tmp_path / "a.nii.gz"], (40, 400))
    assert set(np.unique(sheet)) == {0, 63, 127, 255}
