"""A case stays in its split."""

import errno
import hashlib
import io
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.items import Item, Split
from evaluator.scoring.readiness import check_challenge
from tests.support.sources import from_preset, load, stand_in

CUT = "sample=10,public=45,private=45"
SECOND_TASK = """
[[tasks]]
number = 2
title = "More questions"
kind = "answers"
metrics = ["accuracy"]
rank_by = "accuracy"
direction = "higher"
accepts = ["file"]

[[phases]]
name = "first"
closes = "2030-01-01 12:00 UTC"

[[phases]]
name = "second"
opens = "2030-01-01 12:00 UTC"
"""


@pytest.fixture
def folder(tmp_path):
    for number in range(80):
        stand_in(tmp_path / f"scan{number}.png")
    challenge = from_preset(tmp_path / "challenge")
    with (challenge.folder / "challenge.toml").open("a") as file:
        file.write(SECOND_TASK)
    return challenge.folder


def bring(folder, numbers, cut=CUT, *, question="Is it", image="scan{}", **how):
    """Each row's answer is its case's number, by which the tests know it."""
    rows = [
        {"image": image.format(n), "question": f"{question} {n}?", "answer": f"{n}", "patient": f"p{n // 2}"}
        for n in numbers
    ]
    table = pd.DataFrame(rows)
    table.drop(columns=[] if image else ["image"]).to_csv(path := folder.parent / "rows.csv", index=False)
    return load(Challenge(folder), path, cut, **({"overwrite": True, "data_root": folder.parent} | how))


def splits(folder, task=1):
    challenge = Challenge(folder)
    return {
        int(item.references[0]): place.split
        for place in challenge.stored(task)
        for item in challenge.imported(place)
    }


def cases_in(split, known):
    return [number for number in known if known[number] == split]


def moved(before, after):
    return {number for number in before.keys() & after.keys() if before[number] != after[number]}


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"cluster_by": "patient"},
        {"task": 2, "data_root": None},
        {"task": 2, "data_root": None, "image": ""},
    ],
    ids=["images", "patients", "names alone", "questions alone"],
)
def test_removing_adding_and_bringing_back_rows_moves_no_case(folder, how):
    seen = {}
    for numbers in (range(60), range(9, 60), range(20, 80), range(80)):
        bring(folder, numbers, **how)
        now = splits(folder, how.get("task", 1))
        assert (sorted(now), moved(seen, now)) == (list(numbers), set())
        seen |= now
    assert 6 <= len(cases_in(Split.SAMPLE, seen)) <= 12


def test_images_that_are_renamed_or_saved_anew_keep_their_splits(folder, tmp_path):
    bring(folder, range(60))
    before = splits(folder)
    for number in range(60):
        Image.open(tmp_path / f"scan{number}.png").save(tmp_path / f"renamed{number}.bmp")
        Image.open(tmp_path / f"scan{number}.png").save(tmp_path / f"scan{number}.jpg")
    for image in ("renamed{}", "scan{}.jpg"):
        bring(folder, range(5, 60), image=image)
        assert moved(before, splits(folder)) == set()


def test_a_reader_that_stores_other_pixels_moves_no_case(folder, tmp_path, monkeypatch):
    from evaluator.importing import intake

    bring(folder, range(60))
    before, store = splits(folder), intake.store_media

    def store_turned(source, media):
        Image.open(source).rotate(90).save(buffer := io.BytesIO(), "PNG")
        return store(buffer.getvalue(), media)

    monkeypatch.setattr(intake, "store_media", store_turned)
    for number in range(60):
        (tmp_path / f"scan{number}.png").rename(tmp_path / f"other{number}.png")
    with pytest.raises(InputError, match="private split"):
        bring(folder, cases_in(Split.PRIVATE, before), "public=1", image="other{}", task=2)
    bring(folder, range(60), image="other{}")
    assert moved(before, splits(folder)) == set()


def stored_as_in_format_1(image, media):
    """Its values were clipped to 16 bits, and floats to 8."""
    if image.mode == "F":
        image = image.convert("RGB")
    name = hashlib.sha256(f"{image.mode}{image.size}".encode() + image.tobytes()).hexdigest()[:32] + ".png"
    media.mkdir(parents=True, exist_ok=True)
    image.save(media / name)
    return name


@pytest.mark.parametrize(("dtype", "is_embedded"), [("u2", False), ("f4", False), ("u2", True)])
def test_importing_deep_images_again_after_the_upgrade_moves_no_case(folder, tmp_path, dtype, is_embedded):
    challenge, rows, items = Challenge(folder), [], []
    for number in range(60):
        image = Image.fromarray(np.random.default_rng(number).uniform(0, 4000, (8, 8)).astype(dtype))
        image.save(path := tmp_path / f"deep{number}.tif")
        cell, name = (path.read_bytes(), str(number)) if is_embedded else (path.name, path.name)
        rows.append({"image": cell, "question": "Is it?", "answer": str(number)})
        split = Split.SAMPLE if number < 6 else (Split.PUBLIC, Split.PRIVATE)[number % 2]
        media = (stored_as_in_format_1(image, challenge.media),)
        items.append(Item(str(number), name, split, {"question": "Is it?"}, (str(number),), media=media))
    for split in (Split.SAMPLE, Split.PUBLIC, Split.PRIVATE):
        challenge.write_split(1, split, [item for item in items if item.split == split])
    before = splits(folder)
    pd.DataFrame(rows[3:]).to_parquet(tmp_path / "deep.parquet")
    load(Challenge(folder), tmp_path / "deep.parquet", CUT, overwrite=True)
    assert (len(splits(folder)), moved(before, splits(folder))) == (57, set())


@pytest.mark.parametrize("how", [{}, {"data_root": None}], ids=["images", "names alone"])
def test_another_task_follows_the_first_and_cannot_move_its_cases(folder, how):
    bring(folder, range(60))
    first = splits(folder)
    for old, new in (("private", "public"), ("public", "sample"), ("sample", "private")):
        with pytest.raises(InputError, match=rf"{old} split.*scan\d+"):
            bring(folder, cases_in(old, first), f"{new}=1", task=2, question="Where is", **how)
    assert splits(folder, 2) == {}
    bring(folder, range(80), task=2, question="Where is", **how)
    assert moved(first, splits(folder, 2)) == set()


def test_a_patients_other_images_cannot_enter_another_split_through_another_task(folder):
    bring(folder, range(0, 20, 2), "private=1", cluster_by="patient")
    with pytest.raises(InputError, match=r"private split.*p\d"):
        bring(folder, range(1, 20, 2), "sample=1", task=2, cluster_by="patient")


def test_a_case_that_was_taken_out_cannot_come_back_in_another_split_or_phase(folder):
    bring(folder, range(10), "private=1")
    bring(folder, range(5), "private=1")
    for phase in ("", "second"):
        with pytest.raises(InputError, match=r"5 cases.*private split.*--recut"):
            bring(folder, range(5, 10), "public=1", phase=phase)


def test_cases_that_would_have_to_join_across_splits_are_refused(folder):
    bring(folder, range(60))
    with pytest.raises(InputError, match=r"p\d+.* in several splits.*--recut"):
        bring(folder, range(60), cluster_by="patient")


def test_a_recut_draws_as_a_first_import_does_says_what_moved_and_is_then_kept(folder, tmp_path):
    bring(folder, range(60), "sample=1,public=1,private=8")
    before = splits(folder)
    done = bring(folder, range(60), recut=True, overwrite=False)
    after = splits(folder)
    assert len(cases_in(Split.PUBLIC, after)) == 27
    assert f"{len(moved(before, after))} cases have moved" in " ".join(done.notes)
    bring(folder, range(3, 60))
    assert moved(after, splits(folder)) == set()


def test_a_recut_leaves_the_cases_that_another_task_holds(folder):
    bring(folder, range(60))
    bring(folder, range(30), task=2)
    bring(folder, range(60), "sample=1,public=1,private=8", recut=True)
    assert moved(splits(folder, 2), splits(folder)) == set()


def test_train_may_share_an_image_with_a_hidden_split_but_not_a_row(folder, tmp_path):
    bring(folder, range(4), "private=1")
    done = bring(folder, range(2, 8), "train=1")
    assert [item.references[0] for item in done.splits[Split.TRAIN]] == list("4567")
    assert "2 rows were left out of the train split" in " ".join(done.notes)
    done = bring(folder, range(6, 10), "public=1")
    assert [item.references[0] for item in done.splits[Split.PUBLIC]] == list("89")
    assert "share 4 images" in " ".join(bring(folder, range(4), "train=1", question="Where is").notes)


@pytest.mark.parametrize("call", ["fsync", "replace", "rename"])
def test_an_import_that_fails_at_any_write_leaves_all_splits_old_or_all_new(folder, monkeypatch, call):
    bring(folder, range(30))
    # Their images are stored already, so only the splits are written.
    bring(folder, range(30, 60), task=2)
    owner = os if call == "fsync" else Path
    real, outcomes = getattr(owner, call), []
    for allowed in range(8):
        calls = iter(range(allowed))

        def failing(*arguments, calls=calls):
            if next(calls, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(owner, call, failing)
            try:
                bring(folder, range(30, 60))
            except InputError as error:
                outcomes.append(str(error))
        assert sorted(splits(folder)) in (list(range(30)), list(range(30, 60)))
        assert not list(folder.rglob("*.partial"))
        bring(folder, range(30))
    assert outcomes and all("disk is full" in message for message in outcomes)


@pytest.mark.parametrize(("task", "split"), [(1, Split.SAMPLE), (2, Split.PUBLIC), (2, Split.SAMPLE)])
def test_splits_that_overlap_are_not_served_and_the_import_that_is_named_mends_them(folder, task, split):
    bring(folder, range(60))
    challenge = Challenge(folder)
    leaked = challenge.items(1, Split.PRIVATE)[:3]
    challenge.write_split(task, split, [*challenge.items(task, split), *leaked])
    with pytest.raises(InputError, match=r"share images: scan\d+.*medvqa import .* --task 1 .*--replace"):
        check_challenge(Challenge(folder))
    bring(folder, range(60))
    check_challenge(Challenge(folder))
    assert {splits(folder)[int(item.references[0])] for item in leaked} == {split}


def export_as_jpeg(folder):
    for path in folder.parent.glob("scan*.png"):
        Image.open(path).save(path.with_suffix(".jpg"), quality=90)


def answers_in(folder, split, task=1):
    return {int(item.references[0]) for item in Challenge(folder).items(task, split)}


def test_a_new_export_of_hidden_images_cannot_enter_another_split_of_another_task(folder):
    bring(folder, range(20), "private=1")
    export_as_jpeg(folder)
    with pytest.raises(InputError, match="20 cases belong to the private split"):
        bring(folder, range(20), "public=1", task=2, image="scan{}.jpg", question="Where is")


def test_other_images_with_the_names_of_hidden_ones_are_taken_with_a_note(folder):
    bring(folder, range(20), "private=1")
    for number in range(20):
        stand_in(folder.parent / f"scan{number}.png", seed=number)
    done = bring(folder, range(20), "public=1", task=2, question="Where is")
    assert "20 images have the names of images in another split" in " ".join(done.notes)
    assert len(bring(folder, range(20), "train=1").splits[Split.TRAIN]) == 20


@pytest.mark.parametrize(
    "how", [{"image": "scan{}.jpg"}, {"task": 2, "data_root": None}], ids=["exported anew", "names alone"]
)
def test_train_takes_no_hidden_row_in_another_guise(folder, how):
    bring(folder, range(20), "private=1")
    export_as_jpeg(folder)
    bring(folder, range(40), "train=1", **how)
    assert answers_in(folder, Split.TRAIN, how.get("task", 1)) == set(range(20, 40))


def test_train_takes_no_hidden_row_of_a_table_without_questions(folder):
    for count, cut in ((20, "private=1"), (40, "train=1")):
        rows = [{"image": f"scan{number}", "answer": number} for number in range(count)]
        pd.DataFrame(rows).to_csv(path := folder.parent / "rows.csv", index=False)
        load(Challenge(folder), path, cut, task=2)
    assert answers_in(folder, Split.TRAIN, 2) == set(range(20, 40))


@pytest.mark.parametrize(("first", "second"), [(Split.PRIVATE, Split.TRAIN), (Split.TRAIN, Split.PRIVATE)])
def test_a_row_that_was_taken_out_stays_hidden_or_published_until_a_recut(folder, first, second):
    bring(folder, range(20), f"{first}=1")
    bring(folder, range(10), f"{first}=1")
    assert "10 rows were left out" in " ".join(bring(folder, range(10, 40), f"{second}=1").notes)
    assert answers_in(folder, second) == set(range(20, 40))
    for recut in (True, False):
        bring(folder, range(10, 40), f"{second}=1", recut=recut)
        assert answers_in(folder, second) == set(range(10, 40))


def test_rows_that_name_no_image_cannot_be_moved_either(folder):
    how = {"task": 2, "data_root": None, "image": ""}
    bring(folder, range(60), **how)
    private = cases_in(Split.PRIVATE, splits(folder, 2))
    for numbers, cut in ((private, "sample=1"), (range(60), "sample=10,public=90")):
        with pytest.raises(InputError, match="27 cases belong to the private split"):
            bring(folder, numbers, cut, **how)


def test_embedded_stacks_of_which_format_1_kept_one_page_keep_their_splits(folder, tmp_path):
    challenge, rows, items = Challenge(folder), [], []
    for number in range(60):
        values = np.random.default_rng(number).uniform(0, 4000, (2, 8, 8)).astype("u2")
        first, second = map(Image.fromarray, values)
        first.save(buffer := io.BytesIO(), "TIFF", save_all=True, append_images=[second])
        rows.append({"image": buffer.getvalue(), "question": "Is it?", "answer": "yes", "number": number})
        split = Split.SAMPLE if number < 6 else (Split.PUBLIC, Split.PRIVATE)[number % 2]
        media = (stored_as_in_format_1(first, challenge.media),)
        items.append(Item(str(number), str(number), split, {"question": "Is it?"}, ("yes",), media=media))
    for split in (Split.SAMPLE, Split.PUBLIC, Split.PRIVATE):
        challenge.write_split(1, split, [item for item in items if item.split == split])
    pd.DataFrame(rows[3:]).to_parquet(tmp_path / "stacks.parquet")
    done = load(Challenge(folder), tmp_path / "stacks.parquet", CUT, overwrite=True)
    now = {int(item.key) + 3: split for split, own in done.splits.items() for item in own}
    assert moved({int(item.key): item.split for item in items}, now) == set()


def test_tasks_that_an_earlier_version_cut_differently_are_mended_by_the_imports_that_are_named(
    folder, tmp_path
):
    other = shutil.copytree(folder, tmp_path / "other")
    hows = {1: {"cluster_by": "patient"}, 2: {"task": 2}}
    bring(folder, range(60), **hows[1])
    bring(other, range(60), **hows[2])
    shutil.copytree(other / "data/task2", folder / "data/task2")
    (folder / "data/ledger.json").unlink()
    for _ in range(5):
        try:
            check_challenge(Challenge(folder))
        except InputError as error:
            bring(folder, range(60), **hows[int(re.search(r"--task (\d)", str(error))[1])])
    check_challenge(Challenge(folder))


def test_two_data_sets_may_each_number_their_patients_from_one(folder):
    for task, cut in ((1, CUT), (2, "private=1")):
        numbers = range(40 * task - 40, 40 * task)
        rows = [{"image": f"scan{n}", "question": "Is it?", "answer": n, "patient": n % 20} for n in numbers]
        pd.DataFrame(rows).to_csv(path := folder.parent / "rows.csv", index=False)
        load(Challenge(folder), path, cut, task=task, cluster_by="patient", data_root=folder.parent)
    assert len(answers_in(folder, Split.PRIVATE, 2)) == 40


def test_more_questions_on_known_images_can_be_appended_with_the_usual_cut(folder):
    bring(folder, range(60))
    before = splits(folder)
    bring(folder, cases_in(Split.PUBLIC, before)[:5], question="Where is", append=True)
    assert (len(Challenge(folder).items(1, Split.PUBLIC)), splits(folder)) == (32, before)


def test_a_task_that_was_removed_does_not_stand_in_the_way_of_a_recut(folder):
    bring(folder, range(60), "private=1", task=2)
    file = folder / "challenge.toml"
    file.write_text(file.read_text().replace(SECOND_TASK, ""))
    bring(folder, range(60), recut=True)
    assert len(cases_in(Split.PUBLIC, splits(folder))) == 27
