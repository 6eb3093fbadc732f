"""Several images a question, choosing rows, and adding to a split."""

import base64
import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.items import Split
from portal.backup.challenge import challenge_files
from tests.support.challenges import hidden_inputs
from tests.support.images import noise, png
from tests.support.sources import from_preset, load, stand_in


@pytest.fixture
def custom(tmp_path):
    for name in "abcdefgh":
        stand_in(tmp_path / f"{name}.png")
    return from_preset(tmp_path / "challenge")


def table(challenge, *rows):
    path = challenge.folder.parent / "rows.csv"
    pd.DataFrame([{"question": "Is it?", "answer": "yes"} | row for row in rows]).to_csv(path, index=False)
    return path


def script_rows(challenge):
    folder = hidden_inputs(challenge, challenge.folder / "cache").folder
    return folder, [json.loads(line) for line in (folder / "metadata.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "cells",
    [
        {"images": "['b.png', 'a.png']"},
        {"image": "b.png, a.png"},
        {"image": "b; a"},
        {"image_ids": '["b", "a"]'},
        {"image_1": "b.png", "image_2": "a.png", "image_3": ""},
        {"img_id": 7, "img_name": "https://example.org/b.png?raw=1;https://example.org/a.png"},
    ],
)
def test_a_script_gets_a_rows_images_in_their_order(custom, tmp_path, cells):
    load(custom, table(custom, cells))
    folder, (row,) = script_rows(custom)
    assert row.keys() == {"index", "img_id", "file_name", "file_names", "question"}
    assert [Image.open(folder / name).tobytes() for name in row["file_names"]] == [
        Image.open(tmp_path / name).tobytes() for name in ("b.png", "a.png")
    ]


def test_pages_and_values_reach_scripts_and_backups_and_the_folder_stays_a_data_set(custom, tmp_path):
    import datasets

    stack = np.arange(-24, 24, dtype="i2").reshape(2, 4, 6)
    tifffile.imwrite(tmp_path / "stack.tif", stack, photometric="minisblack")
    load(custom, table(custom, {"image": "stack"}, {"image": "a"}))
    folder, rows = script_rows(custom)
    plain, deep = sorted(rows, key=lambda row: len(row["file_names"]))
    assert (plain["file_names"], plain["array_names"]) == ([plain["file_name"]], [None])
    assert np.array_equal([np.load(folder / name) for name in deep["array_names"]], stack)
    assert sum(name.startswith("data/media/") for name in challenge_files(custom)) == 5
    loaded = datasets.load_dataset(
        "imagefolder", data_dir=str(folder), split="train", cache_dir=str(tmp_path / "hf")
    )
    assert sorted(len(row["images"]) for row in loaded) == [1, 2]


def test_images_may_be_in_the_table_once_for_all_their_rows(custom):
    encoded = base64.b64encode(png(noise(0, (300, 300)))).decode()
    rows = [
        {"index": 5, "image": encoded},
        {"index": 6, "image": "5"},
        {"index": 7, "image": f"data:image/png;base64,{encoded}"},
    ]
    items = load(custom, table(custom, *rows)).splits[Split.PUBLIC]
    (media,) = {item.media for item in items}
    assert Image.open(custom.media / media[0]).tobytes() == noise(0, (300, 300)).tobytes()


def test_rows_that_share_an_image_stay_together_unless_it_is_blank(custom, tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "blank.png")
    rows = [{"image": f"blank;{names}"} for names in ("a;b", "b;c", "c;d", "e", "f;g")]
    splits = load(custom, table(custom, *rows), "sample=1,public=1,private=1").splits
    assert sorted([item.key for item in items] for items in splits.values()) == [
        ["0", "1", "2"],
        ["3"],
        ["4"],
    ]


def test_where_keeps_rows_by_the_files_own_columns(custom):
    rows = [
        {"image": "a", "Category": "['CT', 'MR']", "part": "test_a"},
        {"image": "gone", "Category": "US", "part": "train", "answer": ""},
        {"image": "b", "Category": "US", "part": "test_b"},
    ]
    path = table(custom, *rows)
    for where, keys in (
        (["part=test*"], "02"),
        (["category=mr"], "0"),
        (["Category=ct", "Category=us", "part!=train"], "02"),
    ):
        done = load(custom, path, where=where, overwrite=True)
        assert [item.key for item in done.splits[Split.PUBLIC]] == list(keys)
    for where, cause in (("part=val", "part has 'test_a', 'train'"), ("lang=en", "lang, which is not among")):
        with pytest.raises(InputError, match=cause):
            load(custom, path, where=[where])


def test_skip_missing_skips_and_counts_rows_without_an_answer_or_an_image(custom):
    path = table(
        custom, {"image": "a"}, {"image": "b", "answer": ""}, {"image": "c", "answer": "[]"}, {"image": ""}
    )
    with pytest.raises(InputError, match=r"line 3: the answer is missing.*--skip_missing"):
        load(custom, path)
    done = load(custom, path, skip_missing=True)
    assert len(done.splits[Split.PUBLIC]) == 1
    assert "2 rows with no answer were left out: line 3, line 4." in done.notes


def test_append_numbers_rows_on_and_can_be_repeated(custom):
    load(custom, table(custom, {"image": "a"}, {"image": "b"}))
    for _ in "12":
        done = load(custom, table(custom, {"image": "c"}), append=True)
    assert done.unchanged == [Split.PUBLIC]
    assert [(item.key, item.image_key) for item in Challenge(custom.folder).hidden_items(1)] == list(
        zip("012", "abc", strict=True)
    )
    with pytest.raises(InputError, match="under the ids 1"):
        load(custom, table(custom, {"id": 1, "image": "d"}), append=True)


def test_an_appended_row_joins_its_patients_split(custom):
    def add(names):
        rows = ({"image": name, "patient": f"p{number}"} for number, name in enumerate(names))
        return load(
            custom, table(custom, *rows), "public=1,private=1", cluster_by="patient", append=True
        ).splits

    add("abcd")
    assert [
        sorted(np.unique([i.case for i in own], return_counts=True)[1]) for own in add("efgh").values()
    ] == [[2, 2]] * 2


def test_images_may_be_shared_with_train_alone(custom):
    load(custom, table(custom, {"image": "a"}))
    path = table(custom, {"image": "a", "question": "Where?"})
    assert "share 1 images" in load(custom, path, "train=1").notes[0]
    for split in ("private", "sample"):
        with pytest.raises(InputError, match="belong to the public split"):
            load(custom, path, f"{split}=1")
