import gzip
import json
import shutil

import nibabel
import numpy as np
import pytest

from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.importing import intake
from evaluator.items import Split
from tests.support.challenges import hidden_inputs
from tests.support.sources import from_preset, load, stand_in


@pytest.fixture
def custom(tmp_path):
    return from_preset(tmp_path / "challenge")


def table(folder, numbers=range(12), *, name="scan{}", answer="yes"):
    lines = ["Image,Question,Answer,Patient,Diagnosis"]
    for number in numbers:
        stand_in(folder / f"{name.format(number)}.png", number)
        lines += [f"{name.format(number)},{q}?,{answer},p{number // 3},{name}" for q in ("Is it", "Where")]
    (folder / "questions.csv").write_text("\n".join(lines))
    return folder / "questions.csv"


def script_inputs(challenge, cache):
    folder = hidden_inputs(challenge, cache).folder
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_paths_order_and_other_columns_leave_a_scripts_input_byte_for_byte_the_same(tmp_path):
    sources = [
        table(tmp_path / "a", name="glioma/scan{}"),
        table(tmp_path / "b", range(11, -1, -1), name="x/healthy-{}", answer="no"),
    ]
    inputs = []
    for source in sources:
        challenge = from_preset(source.parent.with_suffix(".challenge"))
        done = load(challenge, source, "sample=1,public=2,private=2")
        assert (done.shown, done.withheld) == (["question"], ["diagnosis", "patient"])
        inputs.append(script_inputs(challenge, challenge.folder / "cache"))
    assert inputs[0] == inputs[1]
    assert len(inputs[0]) == 11


def test_a_cut_by_patient_keeps_each_patient_in_one_split(custom, tmp_path):
    done = load(custom, table(tmp_path / "a"), "sample=1,public=2,private=1", cluster_by="Patient")
    patients = [sorted({item.case for item in items}) for items in done.splits.values()]
    assert list(map(len, patients)) == [1, 2, 1]
    assert sorted(name for names in patients for name in names) == ["p0", "p1", "p2", "p3"]


def test_an_image_in_two_splits_is_refused_even_under_another_name(custom, tmp_path):
    load(custom, table(tmp_path / "a", [1, 2]))
    with pytest.raises(InputError, match="1 cases belong to the public split: copy2"):
        load(custom, table(tmp_path / "b", [2, 3], name="copy{}"), "private=1")
    assert custom.items(1, Split.PRIVATE) == ()


def test_two_hidden_sources_that_count_from_0_keep_their_rows_apart(custom, tmp_path):
    load(custom, table(tmp_path / "a", [1]))
    load(custom, table(tmp_path / "b", [2]), "private=1")
    assert [item.key for item in custom.hidden_items(1)] == ["0", "1", "private/0", "private/1"]


def test_bad_images_are_listed_by_name_and_the_next_import_resumes(custom, tmp_path, monkeypatch):
    source = table(tmp_path / "a")
    (tmp_path / "a/scan3.png").unlink()
    (tmp_path / "a/scan4.png").write_bytes((tmp_path / "a/scan4.png").read_bytes()[:60])
    stand_in(tmp_path / "a/other/scan5.jpg")
    with pytest.raises(
        InputError, match=r"scan3: not found\n  scan4: unreadable.*\n  scan5: could be other/scan5.jpg, "
    ):
        load(custom, source)
    assert custom.items(1, Split.PUBLIC) == ()
    converted, convert = [], intake.store_media
    monkeypatch.setattr(intake, "store_media", lambda *given: converted.append(1) or convert(*given))
    stand_in(tmp_path / "a/scan3.png", 3)
    assert len(load(custom, source, skip_missing=True).splits[Split.PUBLIC]) == 20
    assert len(converted) == 2


def test_importing_again_changes_nothing_unless_told_to(custom, tmp_path):
    load(custom, source := table(tmp_path / "a"))
    assert load(Challenge(custom.folder), source).unchanged == [Split.PUBLIC]
    source.write_text(source.read_text().replace("yes", "no", 1))
    with pytest.raises(InputError, match=r"0 removed, 1 changed\. Pass --replace"):
        load(custom, source)
    assert Challenge(custom.folder).items(1, Split.PUBLIC)[0].references == ("yes",)
    load(custom, source, overwrite=True)
    assert Challenge(custom.folder).items(1, Split.PUBLIC)[0].references == ("no",)


def test_a_volume_keeps_its_voxels_geometry_and_scaling_and_loses_its_notes(tmp_path):
    volume = nibabel.Nifti1Image(np.arange(24, dtype=np.int16).reshape(2, 3, 4), np.diag([-0.75, 0.75, 5, 1]))
    volume.header.set_slope_inter(2, -1024)
    volume.header["descrip"] = "canary"
    volume.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"canary"))
    (tmp_path / "ct/BDMAP_01").mkdir(parents=True)
    volume.to_filename(tmp_path / "ct/BDMAP_01/ct.nii.gz")
    (tmp_path / "q.jsonl").write_text('{"image": "BDMAP_01", "question": "Size?", "answer": 3, "age": 61}')
    challenge = from_preset(tmp_path / "challenge", "deeptumorvqa")
    (item,) = load(challenge, tmp_path / "q.jsonl", task=2).splits[Split.PUBLIC]
    stored = nibabel.load(challenge.media / item.media[0])
    assert np.array_equal(stored.get_fdata(), np.arange(24).reshape(2, 3, 4) * 2 - 1024)
    assert np.array_equal(stored.affine, volume.affine)
    assert (stored.get_data_dtype(), item.inputs["age"]) == (np.int16, 61)
    assert b"canary" not in gzip.decompress((challenge.media / item.media[0]).read_bytes())


def test_a_data_set_with_embedded_images_imports_as_its_parquet_file_does(tmp_path):
    import datasets

    table(tmp_path / "a", [1, 2])
    images = [{"bytes": (tmp_path / f"a/scan{n}.png").read_bytes(), "path": None} for n in (1, 1, 2)]
    rows = datasets.Dataset.from_dict(
        {"image": images, "question": ["a?", "b?", "a?"], "answer": ["x", "y", "z"]}
    )
    rows.cast_column("image", datasets.Image()).to_parquet(
        file := tmp_path / "set/data/test-00000-of-00001.parquet"
    )
    shutil.rmtree(tmp_path / "a")
    streamed = load(from_preset(tmp_path / "one"), tmp_path / "set", hub_split="test").splits[Split.PUBLIC]
    assert streamed == load(from_preset(tmp_path / "two"), file).splits[Split.PUBLIC]
    assert len({item.media for item in streamed}) == 2


def test_numbers_inside_a_column_stay_numbers_and_a_list_may_be_named_jsonl(tmp_path):
    stand_in(tmp_path / "a.png")
    facts = {"age": 61, "spacing": [{"x": 0.5}], "site": "007"}
    rows = [{"image": "a.png", "question": "Is it?", "answer": "yes", "facts": facts}]
    (tmp_path / "rows.jsonl").write_text(json.dumps(rows, indent=1))
    (item,) = load(from_preset(tmp_path / "challenge"), tmp_path / "rows.jsonl").splits[Split.PUBLIC]
    assert item.inputs["facts"] == facts
