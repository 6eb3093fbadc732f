import json

import pytest

from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.items import Split
from tests.support.challenges import hidden_inputs
from tests.support.images import TASK
from tests.support.repos import write_folder
from tests.support.sources import load, stand_in

NESTED = {f"id{n}": {"Any polyp?": [f"Draw {n}", f"Paint {n}"]} for n in range(3)}


@pytest.fixture
def challenge(challenge):
    with (challenge.folder / "challenge.toml").open("a") as config:
        config.write(TASK)
    return Challenge(challenge.folder)


def native(folder, mapping):
    write_folder(folder, {"imagen-test": json.dumps(NESTED), "real_mapping": json.dumps(mapping)})
    return {"path": folder / "imagen-test", "real_mapping": folder / "real_mapping", "task": 2}


def test_the_challenges_own_files_give_prompts_and_no_script_gets_an_image(challenge, tmp_path):
    for number in range(6):
        stand_in(tmp_path / f"real/r{number}.jpg")
    mapping = {2 * n + 1: [f"r{2 * n}", f"r{2 * n + 1}"] for n in range(3)}
    load(challenge, cut="sample=1,public=2", **native(tmp_path / "real", mapping))

    first, second, *_ = Challenge(challenge.folder).items(2, Split.PUBLIC)
    assert first.references == second.references == tuple(mapping[first.inputs["number"]])
    assert first.case == second.case
    inputs = hidden_inputs(challenge, tmp_path / "inputs", task=2)
    assert {path.name for path in (tmp_path / "inputs").glob("*/*")} == {"metadata.jsonl"}
    row = json.loads((inputs.folder / "metadata.jsonl").read_text().splitlines()[0])
    assert row | {"prompt": ""} == {"index": 0, "img_id": "prompt0001", "prompt": "", "images": 2}


def test_real_images_are_found_among_the_first_tasks(challenge, tmp_path):
    mapping = {number: ["public-image-0", "public-image-1"] for number in (1, 3, 5)}
    load(challenge, **native(tmp_path / "files", mapping))
    assert (
        challenge.items(2, Split.PUBLIC)[5].reference_media[1] == challenge.items(1, Split.PUBLIC)[1].media[0]
    )


@pytest.mark.parametrize(
    ("mapping", "words"),
    [
        ({1: ["a", "b"]}, "two or more real images for prompt 3"),
        ({number: ["public-image-0", "gone"] for number in (1, 3, 5)}, "gone: not found"),
        ({number: ["public-image-0", "sample-image-0"] for number in (1, 3, 5)}, "share images: sample-im"),
        (["a"], "must give each prompt's number"),
    ],
)
def test_a_bad_mapping_changes_nothing(challenge, tmp_path, mapping, words):
    with pytest.raises(InputError, match=words):
        load(challenge, **native(tmp_path / "files", mapping))
    assert not challenge.items(2, Split.PUBLIC)


def test_training_images_need_no_prompt_but_cannot_be_references_too(challenge, tmp_path):
    for number in range(4):
        stand_in(tmp_path / f"{number}.png")
    write_folder(tmp_path, {"train.csv": "file\n0\n", "public.csv": "caption,file\na,0\na,1\nb,2\nb,3\n"})
    load(challenge, tmp_path / "train.csv", "train=1", task=2)
    with pytest.raises(InputError, match="share images: 0"):
        load(challenge, tmp_path / "public.csv", task=2)
