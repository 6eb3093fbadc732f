import json
import subprocess

import pytest

from evaluator.answering.settings import Settings
from evaluator.benchmarks import find_config, format_of
from evaluator.benchmarks.runs import read_run
from evaluator.encoders import has_vision
from evaluator.errors import InputError
from evaluator.importing.sources import Source
from evaluator.inference import run
from evaluator.inference.endpoint import Reply
from evaluator.inference.models import LocalModel
from evaluator.inference.questions import read_questions
from evaluator.scoring.scores import score
from tests.support.needs import need
from tests.support.radiology import model_written_question, radiology_images
from tests.support.repos import write_folder
from tests.support.servers import MEDVQA, medvqa, until
from tests.support.sources import stand_in

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.mark.slow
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


class Parrot(LocalModel):
    """Stands in for a model where the files around it are what is tested."""

    def replies(self, questions, show, done):
        for position, question in reversed(list(enumerate(questions))):
            assert show(question.scan)
            yield {position: Reply("Answer: B" if question.options else "yes")}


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
    scoring_data, tmp_path, competition, number, source
):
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

    questions, settings = read_questions(task, given, [], most_images=1), Parrot(Settings(model="a/b"))
    scores = run.run_model(task, questions, settings, tmp_path, "t", resume=False, advance=int)
    items = [item for item in items if item.image_key == first]
    assert scores == score(task, items, read_run(task, tmp_path / "preds_t.jsonl", items))
    with pytest.raises(InputError, match="Pass --resume"):
        run.run_model(task, questions, settings, tmp_path, "t", resume=False, advance=int)
    for other in (Settings(model="a/other"), Settings(model="a/b", max_new_tokens=1)):
        with pytest.raises(InputError, match="not from this model"):
            run.run_model(task, questions, Parrot(other), tmp_path, "t", resume=True, advance=int)
