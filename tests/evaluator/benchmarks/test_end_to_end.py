"""Each task's starter, in the sandbox, on real questions where there are any. Most images are stand-ins."""

import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest

from evaluator.benchmarks import format_of
from evaluator.hub import Hub
from evaluator.items import Split
from evaluator.paths import TEMPLATES
from evaluator.pipeline import evaluate
from evaluator.scoring.scores import score
from tests.support.challenges import as_answer
from tests.support.radiology import radiology_images
from tests.support.repos import script, write_folder
from tests.support.sources import from_preset, load, stand_in

pytestmark = pytest.mark.slow
VQA_MED = "real/vqa-med-2021/Task1-VQAnswering2021-Test-Reference"
NEURO = "real/mm-neuroonco/mm-neuroonco_benchmark_{}_v1.0.json"
DEEP = "golden/deeptumorvqa/2/perfect/references.json"
CUT = "sample=1,public=10,private=10"


def first_answer(item):
    question = item.inputs["question"].lower()
    return (
        "no"
        if question.startswith(("is ", "are ", "does ", "have "))
        else "1"
        if question.startswith("how many")
        else "none"
    )


CASES = [
    ("gi-2025", 1, "golden/gi-2025/1/noisy/references.jsonl", "plain", first_answer),
    ("vqa-med-2021", 1, f"{VQA_MED}Answers-4Evaluator.txt", "plain", first_answer),
    (
        "vqa-med-2021",
        2,
        "real/vqa-med-2021/Task2-VQGeneration2021-Test-ReferenceQuestions_vqg.txt",
        "questions",
        lambda _: ("What abnormality is seen in the image?",),
    ),
    ("deeptumorvqa", 1, DEEP, "volumes", lambda _: "A"),
    ("deeptumorvqa", 2, DEEP, "volumes", lambda item: "7.0" if "HU" in item.inputs["question"] else "No"),
    ("mm-neuroonco", 1, NEURO.format("closed"), "choices", lambda _: "A"),
    ("mm-neuroonco", 2, NEURO.format("open"), "plain", first_answer),
]


def lay_out_images(task, source, root, scoring_data):
    real = radiology_images(scoring_data)
    for number, name in enumerate({item.image_key for item in format_of(task).references(source)}):
        if task.format == "deeptumorvqa":
            (root / name).mkdir(parents=True)
            volume = nibabel.Nifti1Image(np.full((2, 2, number + 1), 7, np.int16), np.eye(4))
            volume.to_filename(root / name / "ct.nii.gz")
        elif name in real:
            write_folder(root, {f"{name}.jpg": real[name]})
        else:
            stand_in(root / (name if "." in name else f"{name}.jpg"), name, format="PNG")


@pytest.mark.parametrize(
    ("preset", "number", "source", "starter", "answer"), CASES, ids=[f"{c[0]}-{c[1]}" for c in CASES]
)
def test_a_starter_gets_the_score_of_its_answers(
    scoring_data, sandboxed, tmp_path, preset, number, source, starter, answer
):
    challenge = from_preset(tmp_path / "challenge", preset)
    task = challenge.config.task(number)
    lay_out_images(task, scoring_data / source, tmp_path / "images", scoring_data)
    questions = (
        scoring_data / f"{VQA_MED}Questions_mscoco_format_vqa.json" if "4Evaluator" in source else None
    )
    load(
        challenge, scoring_data / source, CUT, task=number, data_root=tmp_path / "images", questions=questions
    )
    files = {path.name: path.read_text() for path in (TEMPLATES / starter).glob("*.*")}
    files = {
        f"submission_task{number}.py" if name.endswith(".py") else name: text for name, text in files.items()
    }
    machine = replace(sandboxed, hub=Hub(folders={"a/b": write_folder(tmp_path / "repo", files)}))

    seen = []
    result = evaluate(challenge, task, machine, "a/b", report=seen.append)

    assert result.failure is None, seen[-1].log
    for split in (Split.PUBLIC, Split.PRIVATE):
        items = challenge.items(number, split)
        assert result.scores[split].model_copy(update={"image_reliance": None}) == score(
            task, items, {item.key: as_answer(answer(item)) for item in items}
        )
    given = "".join(path.read_text() for path in machine.inputs.glob("*/metadata.jsonl"))
    assert not any(leak in given for leak in ("meta_trap", "BraTS", "synpic", "SYNTH_", "correct_option"))


def test_the_rehearsal_warns_of_a_reply_that_would_be_misread(run_repo, tmp_path):
    rows = [{"image": f"{n}.png", "question": "Which? A: x B: y C: z", "answer": "z"} for n in range(3)]
    for row in rows:
        stand_in(tmp_path / row["image"])
    (tmp_path / "q.json").write_text(json.dumps(rows))
    challenge = from_preset(tmp_path / "deep", "deeptumorvqa")
    load(challenge, tmp_path / "q.json", "sample=1,public=2")
    body = "for prediction in predictions: prediction['answer'] = 'Answer: C'"
    result, _ = run_repo(script(body), challenge=challenge)
    assert "'Answer: C' counts as A" in result.warnings[0]
    assert result.scores[Split.PUBLIC].scores == {"accuracy": 0, "choice_accuracy": 1}
