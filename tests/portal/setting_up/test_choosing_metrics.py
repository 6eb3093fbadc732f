import tomllib

import pytest
from pydantic import ValidationError

from evaluator.benchmarks import PRESETS, find_config, preset_text
from evaluator.challenge.config import Config
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.kinds import KINDS
from evaluator.metrics import METRICS
from evaluator.metrics.descriptions import DESCRIPTIONS
from portal.opening import open_portal
from portal.setting_up.description import edit_task
from portal.setting_up.task_edits import TaskEdit
from portal.settings import Settings
from portal.web.rendering import STYLE
from tests.support.portals import CHAIR


def save_task(portal, metrics, rank_by, **others):
    facts = {"number": 1, "title": "Ours", "kind": "answers", "accepts": "repo"} | others
    edit_task(portal, CHAIR, TaskEdit(metrics=metrics, rank_by=rank_by, **facts))


def test_every_metric_has_a_sentence_and_is_offered_to_kinds_that_it_can_score():
    assert DESCRIPTIONS.keys() == METRICS.keys()
    for metric in DESCRIPTIONS.values():
        for kind in map(KINDS.__getitem__, metric.kinds):
            assert METRICS[metric.id].reads in kind.forms
            assert kind.has_regions or not METRICS[metric.id].needs_regions
    assert [kind for kind in KINDS if f'[data-kinds~="{kind}"]' not in STYLE] == []


def test_every_metric_of_a_preset_is_offered_to_its_kind():
    tasks = (task for preset in PRESETS for task in find_config(preset).tasks)
    listed = {(task.kind, metric) for task in tasks for metric in task.metrics if isinstance(metric, str)}
    assert [(kind, metric) for kind, metric in listed if kind not in DESCRIPTIONS[metric].kinds] == []


@pytest.mark.parametrize(
    ("metrics", "rank_by"),
    [
        (["dice"], "dice"),
        ([{"id": "iou", "name": "ours", "against": "best"}], "ours"),
        (["dice", "iou", {"name": "both", "mean": ["dice", "iou"]}], "both"),
        (["dice", {"id": "worst_group", "of": "dice"}], "worst_group"),
    ],
)
def test_a_file_cannot_rank_text_by_regions(metrics, rank_by):
    document = tomllib.loads(preset_text("custom"))
    document["tasks"][0].update(metrics=metrics, rank_by=rank_by)
    with pytest.raises(ValidationError, match="compares marked regions"):
        Config.model_validate(document)


def test_dice_cannot_be_added_to_text_but_a_challenge_that_lists_it_opens_and_can_be_edited(portal, tmp_path):
    with pytest.raises(InputError, match="Task 1: Dice compares marked regions"):
        save_task(portal, ["f1", "dice"], "f1")
    path = portal.challenge.folder / "challenge.toml"
    path.write_text(path.read_text().replace("metrics = [", 'metrics = ["dice", '))
    with open_portal(Challenge(path.parent), tmp_path / "again", settings=Settings()) as stored:
        save_task(stored, ["f1", "dice"], "f1")
    assert Config.read(path).task(1).metrics == ["dice", "f1"]


def test_a_metric_that_applies_to_no_hidden_row_cannot_rank(portal):
    with pytest.raises(InputError, match="Keyword recall, which applies to none"):
        save_task(portal, ["keyword_recall"], "keyword_recall")


def test_the_forms_ticks_keep_the_boards_order_and_what_has_no_tick(tmp_path):
    (path := tmp_path / "challenge.toml").write_text(preset_text("mediqa-m3g"))
    with open_portal(Challenge(tmp_path), tmp_path / "state", settings=Settings()) as portal:
        save_task(portal, ["f1", "mediqa/deltableu", "weighted_bleu"], "mediqa/deltableu")
    task = Config.read(path).task(1)
    assert task.metric_ids == ["weighted_bleu", "mediqa/deltableu", "bertscore", "f1"]
    assert task.rank_by == "deltableu"
