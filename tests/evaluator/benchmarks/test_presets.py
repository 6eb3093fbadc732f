"""Look-alikes of each challenge's own files, from `init` to a board."""

import json
import re

import datasets
import nibabel
import numpy as np
import pytest

from evaluator.benchmarks import find_config, format_of
from evaluator.benchmarks.runs import read_both
from evaluator.challenge.folder import Challenge
from evaluator.encoders import has_vision
from evaluator.items import Answer, Split
from evaluator.paths import TEMPLATES
from evaluator.scoring.process import Scorer
from evaluator.scoring.scores import score
from portal.cli.import_ import import_
from portal.cli.init import init
from portal.scoring.loop import ScoringLoop
from tests.support.lookalikes import LOOKALIKES, kvasir_x1, mediqa, vqa_rad
from tests.support.needs import need
from tests.support.portals import leaderboard
from tests.support.sources import from_preset, load, stand_in

SMALL_BERT = '{ id = "bertscore", model = "sentence-transformers/all-MiniLM-L6-v2", layer = 2 }'


@pytest.mark.slow
@pytest.mark.parametrize("preset", LOOKALIKES)
def test_a_presets_own_files_lead_to_a_board(
    scoring_data, reader_model, machine, start_driver, tmp_path, preset
):
    source = LOOKALIKES[preset](tmp_path, 24)
    init(folder := tmp_path / "challenge", preset)
    text = re.sub(
        r"(?m)^(base_requirements|packages_as_of|shared_models).*",
        "",
        (folder / "challenge.toml").read_text(),
    )
    text, berts = re.subn(r'\{ id = "bertscore".*?\}|"bertscore"(?=\]\n|,\n)', SMALL_BERT, text)
    need(has_vision() or not berts, "the vision extra is not installed")
    (folder / "challenge.toml").write_text(text)
    for task in (tasks := Challenge(folder).config.tasks):
        import_(folder, str(source), task.number, cut="sample=1,public=4,private=4", data_root=tmp_path)
    driver = start_driver(Challenge(folder))
    for task in tasks:
        if task.is_slow_to_score:
            driver.scoring = ScoringLoop(driver.portal, slow=Scorer(driver.portal.challenge))
        (starter,) = (TEMPLATES / task.starter.replace("transformers", "plain")).glob("submission_task*.py")
        driver.submit(
            driver.user("ada"), {f"submission_task{task.number}.py": starter.read_text()}, task.number
        )
        driver.run_next(machine)
        if task.perturbations:
            driver.run_next(machine)
        (row,) = leaderboard(driver.portal, task.number).rows
        assert {metric.name for metric in task.scorers} - row.scores.keys() <= {
            "open_recall",
            "closed_accuracy",
        }
    assert not any(
        "CANARY" in path.read_text()
        for path in driver.portal.challenge.folder.glob("inputs/*/metadata.jsonl")
    )


def test_medico_takes_the_rows_that_its_templates_take(scoring_data, tmp_path):
    source = kvasir_x1(tmp_path, 40)
    rows = datasets.Dataset.from_parquet(str(source), cache_dir=str(tmp_path / "cache"))
    for number, own in ((1, rows), (2, rows.filter(lambda row: row["complexity"] == 1))):
        items = format_of(find_config("medico-2025").task(number)).references(source)
        assert [(one.image_key, one.inputs["question"]) for one in items] == [
            (r["img_id"], r["question"]) for r in own.shuffle(seed=42)
        ]


def test_a_mediqa_run_is_scored_in_each_language_with_the_references_weights(scoring_data, tmp_path):
    source = mediqa(tmp_path, 5)
    for number in (1, 2, 3):
        task = find_config("mediqa-m3g").task(number)
        items, answers = read_both(task, source, source, [])
        assert items[0].weights == (0.9,)
        assert score(task.model_copy(update={"metrics": task.metrics[:1]}), items, answers).scores == {
            "weighted_bleu": pytest.approx(100)
        }


def test_vqa_rads_one_file_gives_both_parts(scoring_data, tmp_path):
    challenge, source = from_preset(tmp_path / "c", "vqa-rad"), vqa_rad(tmp_path, 8)
    parts = [load(challenge, source, f"{split}=1").splits[split] for split in (Split.TRAIN, Split.PUBLIC)]
    assert [[item.key for item in own] for own in parts] == [list("04"), list("123567")]
    assert parts[1][0].groups["question_type"] == ("POS", "PRES")


def test_deeptumor_stores_each_view_of_a_case(tmp_path):
    (tmp_path / "ct/BDMAP_1").mkdir(parents=True)
    nibabel.Nifti1Image(np.zeros((2, 2, 2), np.int16), np.eye(4)).to_filename(
        tmp_path / "ct/BDMAP_1/ct.nii.gz"
    )
    stand_in(tmp_path / "images_2d/whole/BDMAP_1.png")
    (tmp_path / "q.json").write_text(
        json.dumps([{"image_id": "BDMAP_1", "question": "Size?", "answer": "10"}])
    )
    challenge = from_preset(tmp_path / "c", "deeptumorvqa")
    (item,) = load(challenge, tmp_path / "q.json", task=2).splits[Split.PUBLIC]
    assert (item.inputs["views"], [name[32:] for name in item.images]) == (
        ["volume", "slice"],
        [".nii.gz", ".png"],
    )
    found = score(challenge.config.task(2), [item], {item.key: Answer("11.5")}).scores
    assert [found.get(name) for name in ("tol_10", "tol_20", "sensitivity")] == [0, 1, None]
