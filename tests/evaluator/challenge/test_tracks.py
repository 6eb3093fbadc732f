"""DeepTumorVQA's tracks, from one import of its folder."""

import base64
import shutil
import zipfile
from contextlib import closing

import av
import pytest

from evaluator.challenge.corrections import Correction
from evaluator.challenge.folder import Challenge
from evaluator.challenge.inputs import plan_hidden
from evaluator.challenge.sample import pack_published, pack_sample
from evaluator.errors import InputError
from evaluator.hub import Hub
from evaluator.items import Split
from evaluator.media.images import is_intact
from evaluator.running.machine import Machine
from evaluator.running.sandboxes.base import NoSandbox
from evaluator.running.trial import read_rows
from evaluator.sample_tools import SampleTools
from tests.support.deeptumor import TITLE_CANARY, deeptumor_folder
from tests.support.sources import from_preset, load

CUT = "sample=1,public=3,private=2"


def imported(folder, *changes, **options):
    source = deeptumor_folder(folder / "source", **options)
    done = load(from_preset(folder / "c", "deeptumorvqa", *changes), source, CUT)
    return Challenge(folder / "c"), done.notes


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("whole"))[0]


def open_tracks(challenge):
    return {challenge.track_name(task.number): task.number for task in challenge.ready_tasks}


def given(challenge, task, cache):
    (inputs,) = plan_hidden(challenge, challenge.test_sets(task)[:1], cache).shards
    folder = inputs.lay_out()
    return folder, read_rows(folder)


def test_each_track_gives_its_own_input_and_no_other(whole, tmp_path):
    assert open_tracks(whole) == {
        "slice": 1,
        "video": 11,
        "volume": 12,
        "oracle": 13,
        "predicted": 14,
        "vision": 15,
    }
    kinds = {}
    for name, task in open_tracks(whole).items():
        folder, rows = given(whole, task, tmp_path)
        kinds[name] = (
            sorted(path.name.partition(".")[2] for path in folder.glob("images/*")),
            rows[0]["views"],
        )
        assert "BDMAP" not in str(rows)
    assert kinds["slice"] == (["png"] * 6, ["slice"]) and kinds["volume"] == (["nii.gz"] * 6, ["volume"])
    assert kinds["video"] == (["mp4"] * 6 + ["png"] * 18, ["video"])
    assert kinds["oracle"] == kinds["predicted"] == kinds["vision"] == ([], [])
    checksums = {whole.test_sets(task)[0].questions_checksum for task in open_tracks(whole).values()}
    assert len(checksums) == 1


def test_the_video_is_delivered_as_an_mp4_without_its_title(whole, tmp_path):
    folder, rows = given(whole, 11, tmp_path)
    path = folder / rows[0]["video_name"]
    with av.open(str(path)) as video:
        assert len(list(video.decode(video=0))) == len(rows[0]["file_names"]) == 3
    assert TITLE_CANARY.encode() not in path.read_bytes()
    assert is_intact(whole.media / whole.items(11, Split.PUBLIC)[0].video)


@pytest.mark.parametrize(("task", "suffixes"), [(1, {"png"}), (12, {"gz"}), (13, set())])
def test_a_tracks_published_sample_has_only_what_its_runs_get(whole, tmp_path, task, suffixes):
    pack_sample(whole, whole.config.task(task), tmp_path / "sample.zip")
    pack_published(whole, whole.config.task(task), Split.SAMPLE, tmp_path / "published.zip")
    for name in ("sample.zip", "published.zip"):
        with zipfile.ZipFile(tmp_path / name) as archive:
            found = {member.rpartition(".")[2] for member in archive.namelist()}
        assert found - {"json", "jsonl", "parquet"} == suffixes


def test_tracks_whose_files_are_not_there_are_left_out_and_a_later_import_opens_them(tmp_path):
    challenge, notes = imported(tmp_path, parts=("volume", "oracle"))
    assert open_tracks(challenge) == {"volume": 1, "oracle": 13}
    assert "video, which the imported rows lack" in challenge.lacks(11)
    assert "task 1 gives the volume" in challenge.lacks(12)
    assert "has no tool_cache/benchmark_totalsegmentator_cache.json" in " ".join(notes)
    hidden, asked = ({item.key for item in challenge.hidden_items(13)}, challenge.test_sets(13)[0].asked)
    load(challenge, deeptumor_folder(tmp_path / "source"), CUT, overwrite=True)
    challenge = Challenge(challenge.folder)
    assert len(open_tracks(challenge)) == 6 and {item.key for item in challenge.hidden_items(11)} == hidden
    assert challenge.test_sets(13)[0].positions(asked)


def test_a_case_that_lacks_a_view_of_the_others_is_named_and_never_given_another(tmp_path):
    source = deeptumor_folder(tmp_path / "source")
    (source / "images_2d/whole/BDMAP_00000003.png").unlink()
    challenge = from_preset(tmp_path / "c", "deeptumorvqa")
    with pytest.raises(InputError, match=r"images_2d/whole/BDMAP_00000003\.png: not found"):
        load(challenge, source, CUT)
    load(challenge, source, CUT, skip_missing=True)
    assert len(open_tracks(Challenge(challenge.folder))) == 6


def test_changed_data_of_the_tools_needs_replace_and_earlier_cases_and_edited_code_stay(tmp_path):
    challenge, _ = imported(tmp_path, parts=("slice", "oracle"))
    code, cache = challenge.folder / "tools/oracle/tools.py", tmp_path / "source/tool_cache"
    code.write_text(edited := code.read_text() + "# ours\n")
    next(cache.iterdir()).write_text('{"cache": {"BDMAP_NEW": {}}}')
    assert "--replace takes it" in " ".join(load(challenge, tmp_path / "source", CUT).notes)
    assert "BDMAP_NEW" not in code.with_name("cache.json").read_text()
    assert "must be run again" in " ".join(load(challenge, tmp_path / "source", CUT, overwrite=True).notes)
    assert code.with_name("cache.json").read_text().count('"BDMAP_') == 13 and code.read_text() == edited


def test_an_import_that_would_close_a_track_changes_nothing(tmp_path):
    challenge, _ = imported(tmp_path)
    with pytest.raises(InputError, match="Task 11 gives each case's video, and this source has none"):
        load(challenge, deeptumor_folder(tmp_path / "slices", parts=("slice",)), CUT, overwrite=True)
    assert len(open_tracks(Challenge(challenge.folder))) == 6


def test_a_corrected_reference_stays_when_further_views_are_imported(tmp_path):
    challenge, _ = imported(tmp_path, parts=("slice",))
    item = challenge.items(1, Split.PUBLIC)[0]
    correction = Correction.of(item, ["corrected"])
    load(challenge, deeptumor_folder(tmp_path / "source"), CUT, overwrite=True)
    items = Challenge(challenge.folder).with_corrections(1, [correction]).items(1, Split.PUBLIC)
    assert [own.key for own in items if own.references == ("corrected",)] == [item.key]


def test_a_table_in_the_tools_folder_is_refused_and_an_upload_brings_no_tools(tmp_path):
    challenge, source = from_preset(tmp_path / "c", "deeptumorvqa"), deeptumor_folder(tmp_path / "source")
    done = load(challenge, source / "test_qa.json", CUT, is_confined=True)
    assert not (challenge.folder / "tools").exists() and "on the server" in " ".join(done.notes)
    shutil.copytree(source, challenge.folder / "tools/oracle")
    with pytest.raises(InputError, match="has the answers"):
        load(challenge, challenge.folder / "tools/oracle", CUT)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            "number = 11\ntrack_of = 1",
            "number = 11\ntrack_of = 12",
            "must name a task that is not itself a track",
        ),
        ("number = 11\n", 'number = 11\nrank_by = "accuracy"\n', "must share its rank_by"),
        ('gives = "video"', 'gives = "nothing"', "needs tools"),
    ],
)
def test_a_track_that_could_not_be_compared_is_refused(tmp_path, old, new, words):
    with pytest.raises(InputError, match=words):
        from_preset(tmp_path / "c", "deeptumorvqa", old, new)


def test_the_benchmarks_tools_answer_as_its_authors_describe(whole, tmp_path):
    machine = Machine(tmp_path, Hub(), NoSandbox(), "As on a Space.")
    with (
        closing(SampleTools(whole, whole.config.task(13), machine)) as oracle,
        closing(SampleTools(whole, whole.config.task(15), machine)) as vision,
    ):
        assert [*oracle.try_out(), *vision.try_out()] == []
        number = int(oracle.keys[0])
        volume = oracle.call(0, "measure", {"target": "Liver", "measurement_type": "volume_cm3"})
        assert volume == {"value": 1000 + 150 * number, "unit": "cm3"}
        assert oracle.call(0, "segment_organ", {"target": "liver"}) == {"mask_found": True}
        missed = oracle.call(0, "segment_organ", {"target": "heart"})
        assert (missed["mask_found"], missed["available_targets"], "error" in missed) == (
            False,
            ["liver"],
            True,
        )
        for query, sources in (("fatty liver", ["A"]), ("liver", ["A", "B"]), ("heart", [])):
            found = oracle.call(0, "lookup_medical_knowledge", {"query": query})
            assert [passage["source"] for passage in found.get("results", ())] == sources
        assert vision.call(0, "list_available_crops", {}) == {"available_crops": ["left_kidney", "liver"]}
        for asked, organ in (("liver_tumor", "liver"), ("kidney_left", "left_kidney")):
            crop = vision.call(0, "crop_organ", {"organ": asked})
            (file,) = whole.folder.glob(f"tools/vision/crops/*{int(vision.keys[0]):08}_{organ}.png")
            assert (crop["organ_queried"], crop["organ_localized"]) == (asked, organ)
            assert base64.b64decode(crop["image_base64"]) == file.read_bytes()
        assert "error" in vision.call(0, "crop_organ", {"organ": "../BDMAP_00000001_liver"})
