import io
import random
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.importing import archives
from evaluator.items import Split
from portal.backup.challenge import challenge_files, get_challenge, put_challenge
from portal.backup.storage import SIGN, FolderStorage, StorageError
from portal.context import Mode
from portal.opening import open_portal
from portal.setting_up.imports import Choice, Order, apply_import, progress, read_header, start_import
from portal.setting_up.pages import set_picture
from portal.setting_up.uploads import receive, uploaded
from portal.settings import Settings
from portal.web.wording import worded
from tests.portal.setting_up.workbooks import clinicians_files
from tests.support.portals import CHAIR
from tests.support.servers import until

ROWS = "image,question,answer\n" + "".join(f"{n}.png,Is it new?,yes\n" for n in range(8))


def png(shade):
    Image.new("RGB", (8, 8), (200, shade, 0)).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


IMAGES = zipped({f"scans/{n}.png": png(n) for n in range(8)})


def settled(portal):
    until(lambda: not progress(portal, CHAIR).working)
    return progress(portal, CHAIR)


def send(portal, name, content, start=0, end=None):
    return receive(
        portal, CHAIR, name=name, size=len(content), stamp="1", offset=start, part=content[start:end]
    )


def stage(portal, rows=ROWS, cut="public=50,private=50", **how):
    send(portal, "rows.csv", rows.encode())
    send(portal, "images.zip", IMAGES)
    settled(portal)
    start_import(portal, CHAIR, Order(task=1, table="rows.csv", cut=cut, **how))
    return settled(portal)


def questions(folder):
    return {item.inputs["question"] for item in Challenge(folder).hidden_items(1)}


@pytest.fixture
def old(challenge):
    return questions(challenge.folder)


def test_an_interrupted_upload_is_no_file_and_goes_on_where_it_stopped(portal):
    assert (send(portal, "images.zip", IMAGES, 0, 100), uploaded(portal)) == (100, [])
    assert send(portal, "images.zip", IMAGES, 0, 100) == send(portal, "images.zip", IMAGES, 200) == 100
    assert send(portal, "images.zip", IMAGES, 100) == len(IMAGES)
    assert (settled(portal).problem, uploaded(portal)) == ("", ["images.zip"])


def test_further_archives_are_taken_while_the_first_is_unpacked_and_none_hides_anothers_problem(portal):
    may_unpack = threading.Event()
    portal.computations.start(may_unpack.wait)
    send(portal, "broken.zip", IMAGES[:-30])
    send(portal, "first.zip", first := zipped({f"{n}.png": png(n) for n in range(5)}))
    send(portal, "first.zip", first)
    send(portal, "second.zip", zipped({f"{n}.png": png(n) for n in range(4, 8)}))
    send(portal, "rows.csv", ROWS.encode())
    with pytest.raises(InputError, match="Wait for this to end: Unpacking"):
        read_header(portal, CHAIR, Choice(task=1, table="rows.csv"))
    may_unpack.set()
    assert "broken.zip is damaged" in settled(portal).problem
    start_import(portal, CHAIR, Order(task=1, table="rows.csv", cut="public=1"))
    assert settled(portal).staged.sizes == ["public: 8 rows, 8 cases"]


def test_set_up_reads_the_sheet_that_the_import_reads_and_takes_a_repeated_id_for_the_patient(
    portal, tmp_path
):
    workbook, zips = clinicians_files(tmp_path, patients=4)
    for path in (workbook, *zips):
        send(portal, path.name, path.read_bytes())
    settled(portal)
    read_header(portal, CHAIR, Choice(task=1, table=workbook.name))
    header = progress(portal, CHAIR).header
    assert list(header.columns) == ["id", "image", "question", "answer"]
    assert header.suggested == {"case": "id", "key": "-"}
    for columns, sizes in (
        (header.suggested, "16 rows, 4 cases"),
        ({"case": "id"}, "16 rows, 4 cases"),
        ({"key": "-"}, "16 rows, 8 cases"),
    ):
        start_import(portal, CHAIR, Order(task=1, table=workbook.name, cut="public=1", columns=columns))
        assert settled(portal).staged.sizes == [f"public: {sizes}"]


def test_an_id_that_numbers_each_images_questions_is_not_taken_for_the_patient(portal):
    send(portal, "rows.csv", b"ID,image,question,answer\n1,a.png,A?,x\n2,a.png,B?,x\n1,b.png,A?,x\n")
    read_header(portal, CHAIR, Choice(task=1, table="rows.csv"))
    assert progress(portal, CHAIR).header.suggested == {"key": "-"}


def test_rows_that_name_no_image_are_not_said_to_be_unreadable(portal):
    assert "No image is named in 1 row: line 10." in stage(portal, f"{ROWS},Is it old?,no\n").problem


def test_the_usual_cut_for_a_phase_leaves_the_shared_sample_as_it_is(portal):
    stage(portal, cut="")
    apply_import(portal, CHAIR)
    folder = portal.challenge.folder
    sample = Challenge(folder).items(1, Split.SAMPLE)
    assert [item.inputs["question"] for item in sample] == ["Is it new?"]
    (folder / "data/task1/private.parquet").unlink()
    with open_portal(Challenge(folder), folder.parent / "again", settings=Settings()) as reopened:
        staged = stage(reopened, ROWS.replace("new", "newer"), cut="", phase="main").staged
        assert "Left out, since the sample has the same cases: 1 row." in staged.notes
        apply_import(reopened, CHAIR)
    challenge = Challenge(folder)
    assert challenge.items(1, Split.SAMPLE) == sample
    assert [item.inputs["question"] for item in challenge.hidden_items(1, "main")] == ["Is it newer?"] * 7


def test_a_bad_row_is_named_and_leaves_the_old_splits(portal, old):
    assert "line 10" in stage(portal, ROWS + "3.png,Is it?,\n").problem
    with pytest.raises(InputError, match="No import is waiting"):
        apply_import(portal, CHAIR)
    assert questions(portal.challenge.folder) == old


def test_a_problem_names_a_table_as_it_was_uploaded(portal):
    assert worded(stage(portal, "image,question,answer\n").problem) == "rows.csv holds no questions."


def test_a_table_cannot_name_the_servers_own_files(portal, tmp_path):
    (canary := tmp_path / "canary.png").write_bytes(png(99))
    found = stage(portal, f"{ROWS}{canary},Is it?,yes\n../../../canary.png,Is it?,yes\n")
    assert found.problem.count("canary.png: not found") == 2


def test_nothing_changes_before_it_is_applied_and_a_crash_then_leaves_both_splits_new(
    portal, old, monkeypatch
):
    assert stage(portal).staged.sizes == ["public: 4 rows, 4 cases", "private: 4 rows, 4 cases"]
    assert questions(portal.challenge.folder) == old
    replace, moved = Path.replace, []

    def crashing(path, target):
        if moved:
            raise KeyboardInterrupt
        moved.append(replace(path, target))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", crashing)
        apply_import(portal, CHAIR)
    assert (len(moved), questions(portal.challenge.folder)) == (1, {"Is it new?"})


def test_a_phases_split_is_applied_only_while_the_rules_have_that_phase(portal, driver):
    assert stage(portal, phase="main").staged
    driver.edit("phases", [{"name": "other"}])
    with pytest.raises(InputError, match="has no phase 'main'"):
        apply_import(portal, CHAIR)
    stage(portal, phase="other")
    apply_import(portal, CHAIR)
    assert Challenge(portal.challenge.folder).test_sets(1, "other")[0].id.phase == "other"


def test_an_import_made_meanwhile_is_not_overwritten(portal):
    stage(portal)
    Challenge(portal.challenge.folder).write_split(
        1, Split.PUBLIC, portal.challenge.items(1, Split.PUBLIC)[:2]
    )
    with pytest.raises(InputError, match="have changed since"):
        apply_import(portal, CHAIR)


def test_a_spaces_changes_outlive_its_disk_and_a_deploy_does_not_drop_them_unasked(portal, tmp_path):
    (tmp_path / "storage").mkdir()
    (tmp_path / "storage" / SIGN).touch()
    storage = FolderStorage(tmp_path / "storage")
    portal.mode = Mode(challenge_storage=storage)
    put_challenge(storage, files := challenge_files(portal.challenge))
    for name, content in (("kept.png", png(1)), ("gone.png", png(2)), ("gone.png", b"")):
        set_picture(portal, CHAIR, name, content)
    stage(portal)
    apply_import(portal, CHAIR)
    get_challenge(storage, tmp_path / "again")
    assert questions(tmp_path / "again") == {"Is it new?"}
    assert [name for name in challenge_files(Challenge(tmp_path / "again")) if "pictures" in name] == [
        "pictures/kept.png"
    ]
    with pytest.raises(StorageError, match="--overwrite"):
        put_challenge(storage, files)
    put_challenge(storage, files, overwrite=True)


def tarred(*members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                entry.size = len(content)
            else:
                entry.type, entry.linkname = tarfile.SYMTYPE, str(content)
            archive.addfile(entry, io.BytesIO(content) if entry.size else None)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("a.zip", lambda: zipped({"zeros": bytes(30 << 20)}), "over 100 times its size"),
        ("a.tgz", lambda: tarred(*((f"{n}", bytes(1 << 20)) for n in range(30))), "over 100 times its size"),
        ("a.zip", lambda: zipped({f"{n}": "" for n in range(60)}), "more than 50 files"),
        ("a.zip", lambda: zipped({"../../canary": "x"}), "outside itself"),
        ("a.zip", lambda: IMAGES[:-30], "damaged"),
        ("a.tgz", lambda: tarred(("a", random.randbytes(99_999)))[:50_000], "damaged"),
    ],
)
def test_an_archive_that_is_endless_cut_or_leads_out_leaves_nothing(
    portal, old, monkeypatch, name, make, words
):
    monkeypatch.setattr(archives, "MOST_FILES", 50)
    send(portal, name, make())
    assert words in settled(portal).problem
    assert not any(map(Path.is_file, portal.database.path.parent.glob("uploads/*/**/*")))
    assert questions(portal.challenge.folder) == old


def test_links_and_a_macs_side_files_are_left_out(tmp_path):
    (path := tmp_path / "a.tar.gz").write_bytes(
        tarred(("link", tmp_path), ("/link/a.png", b"x"), ("._a.png", b"x"))
    )
    archives.unpack(path, out := tmp_path / "out")
    assert [one.relative_to(out).as_posix() for one in sorted(out.rglob("*"))] == ["link", "link/a.png"]
    assert not (tmp_path / "a.png").exists()
