"""Portals that share a storage, each with a data folder of its own."""

import os
import shutil
import sqlite3
from contextlib import ExitStack, closing
from unittest.mock import Mock

import pytest
from sqlalchemy import select

from evaluator.challenge.folder import Challenge
from evaluator.errors import Failed, InputError
from evaluator.items import Split
from evaluator.media.images import store_image
from portal.accounts.actors import sign_in
from portal.accounts.teams import own_team, rename_team
from portal.backup import schedule, state
from portal.backup.storage import FolderStorage, StorageError
from portal.opening import open_portal
from portal.settings import Settings
from portal.store.tables import User
from tests.support.hub import user_token
from tests.support.images import noise
from tests.support.repos import STARTER, write_folder
from tests.support.servers import last_run, medvqa, submit
from tests.support.web import Site

DATA_SET = "datasets/lab/data"


@pytest.fixture(params=["folder", "hub"])
def start(request, challenge, hub, tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "_HUB_GAP_SECONDS", 0)
    hub.push(DATA_SET, {}, private=True)
    (folder := tmp_path / "storage").mkdir()
    (folder / "medvqa-storage").touch()
    where = str(folder) if request.param == "folder" else f"hf://{DATA_SET}"
    settings = Settings(storage=where, storage_token=user_token("lab"), **hub.environment)
    with ExitStack() as stack:

        def start(name, challenge=challenge, **more):
            chosen = settings.model_copy(update=more)
            return stack.enter_context(open_portal(challenge, tmp_path / name, settings=chosen))

        def stored():
            repo = hub.repos[DATA_SET]
            return sorted(repo.commits[repo.refs["main"]]) or sorted(folder.glob("*/*"))

        start.stored, start.stop = stored, stack.close
        yield start


on_hub, in_folder = (pytest.mark.parametrize("start", [kind], indirect=True) for kind in ("hub", "folder"))


def write(portal, name):
    portal.files.put(f"runs/{name}", name.encode())
    sign_in(portal, sub=name, name=name)
    portal.backups.request().result(20)


def held(portal):
    with portal.database.reading() as session:
        return [
            portal.files.text(f"runs/{name}") for name in session.scalars(select(User.name).order_by(User.id))
        ]


def test_a_second_portal_takes_over_and_the_first_cannot_write_over_it(start):
    write(first := start("first"), "one")
    second = start("second")
    with pytest.raises(StorageError, match="was not kept"):
        write(first, "stale")
    assert "taken over" in str(first.backups.superseded)
    write(second, "two")
    start.stop()
    assert held(again := start("first")) == ["one", "two"]
    assert list(again.database.path.parent.glob("replaced-*/files/runs/stale"))


def test_old_copies_are_pruned_and_small_files_share_a_pack(start, hub, monkeypatch):
    monkeypatch.setattr(state, "_COPIES_BETWEEN_SQUASHES", 4)
    portal, names = start("first"), [f"user{number}" for number in range(10)]
    for name in names:
        write(portal, name)
    assert len(start.stored()) == state.DATABASES_KEPT + 2
    assert len(hub.repos[DATA_SET].commits) <= 5
    assert held(start("second")) == names


@in_folder
def test_a_restart_on_its_own_disk_keeps_and_copies_what_was_not_copied_yet(start, monkeypatch):
    write(portal := start("own"), "copied")
    portal.files.put("runs/later", b"later")
    sign_in(portal, sub="later", name="later")
    monkeypatch.setattr(portal.backups, "request", Mock(side_effect=TimeoutError))
    start.stop()
    start("own")
    assert held(start("other")) == ["copied", "later"]


@in_folder
@pytest.mark.parametrize(
    ("harm", "words"),
    [("cut", "is damaged"), ("pack", "has lost"), ("manifest", "has lost"), ("all", "Mount the storage")],
)
def test_a_restore_that_fails_refuses_to_start_empty(start, tmp_path, harm, words):
    write(start("first"), "one")
    start.stop()
    for path in start.stored():
        if harm == "cut" and path.suffix == ".zip":
            path.write_bytes(path.read_bytes()[:-9])
        elif (harm, path.suffix) in (("pack", ".zip"), ("manifest", ".json")):
            path.unlink()
    if harm == "all":
        shutil.rmtree(tmp_path / "storage")
        (tmp_path / "storage").mkdir()
    with pytest.raises(StorageError, match=words):
        start("second")
    assert not (tmp_path / "second/portal.sqlite").exists()


@in_folder
def test_another_challenge_or_a_storage_that_is_behind_is_refused(start, tmp_path):
    portal = start("own")
    shutil.copytree(tmp_path / "storage", tmp_path / "old")
    write(portal, "one")
    start.stop()
    other = Challenge(portal.challenge.folder, portal.challenge.config.model_copy(update={"name": "Another"}))
    with pytest.raises(StorageError, match="holds the data of 'Small challenge'"):
        start("other", other)
    shutil.copytree(tmp_path / "old", tmp_path / "storage", dirs_exist_ok=True)
    with pytest.raises(StorageError, match="may lack"):
        start("own")


def test_a_new_run_does_not_inherit_files_that_the_database_does_not_know(challenge, hub, tmp_path):
    with open_portal(challenge, tmp_path / "data"):
        write_folder(tmp_path / "data", {"files/runs/7/open.log": "another team's"})
    hub.push("ada/model", STARTER)
    with open_portal(challenge, tmp_path / "data", settings=Settings(**hub.environment)) as portal:
        client = Site(portal).client("ada")
        assert last_run(client, submit(client, "ada/model"))["id"] == 8


@on_hub
def test_a_public_or_silent_data_set_stops_the_start(start, hub):
    hub.outage = 503
    with pytest.raises(StorageError, match="status 503"):
        start("first")
    hub.outage, hub.repos[DATA_SET].private = None, False
    with pytest.raises(StorageError, match="is public"):
        start("first")


@on_hub
def test_a_lost_reply_or_a_deploy_is_not_taken_for_a_second_portal(start, hub):
    portal, repo = start("first"), hub.repos[DATA_SET]
    hub.loses_reply = True
    write(portal, "one")
    hub.push(DATA_SET, repo.commits[repo.refs["main"]] | {"challenge/manifest.json": "{}"})
    write(portal, "two")
    assert held(start("second")) == ["one", "two"]


@on_hub
def test_a_submission_is_not_acknowledged_before_it_is_durable(start, hub, monkeypatch):
    client, entry = Site(start("first")).client("ada"), {"task": 1, "repo": "ada/model"}
    hub.push("ada/model", STARTER)
    with monkeypatch.context() as patch:
        patch.setattr("portal.backup.schedule.WAIT_SECONDS", 0.3)
        hub.most_commits = 1
        for _ in range(2):
            assert client.post("/api/v1/submissions", json=entry).status_code == 503
    hub.most_commits = None
    assert client.post("/api/v1/submissions", json=entry).status_code == 200
    assert len(Site(start("second")).client("ada").get("/api/v1/submissions").json()) == 1


def test_commits_are_rationed_and_submissions_keep_a_reserve():
    for urgent, most in ((True, 120), (False, 75)):
        ration, now, count = schedule.RateLimit(0), 0, 0
        while (now := max(now, ration.due(urgent=urgent))) < 3600:
            ration.spend(now)
            count += 1
        assert most - 2 <= count <= most
    assert ration.due(urgent=True) < now - 50
    for _ in range(40):
        ration.spend(now)
    assert ration.due(urgent=False) <= now + 60


def test_a_backup_beside_a_running_portal_restores_challenge_and_scores(portal, driver, tmp_path):
    driver.scored(driver.user("ada"))
    flags = [portal.challenge.folder, "--data-dir", portal.database.path.parent, "--to", tmp_path / "backup"]
    assert medvqa("backup", *flags).returncode == 0
    restore = ["restore", tmp_path / "new", "--source", tmp_path / "backup"]
    assert medvqa(*restore).returncode == 0
    assert "holds a portal's data already" in medvqa(*restore).stderr
    with open_portal(Challenge(tmp_path / "new"), tmp_path / "new/state") as again:
        assert Site(again).client().get("/api/v1/tasks/1/leaderboard").json()["rows"][0]["rank"] == 1
        assert again.files.get("runs/1/output") == portal.files.get("runs/1/output")


@in_folder
@pytest.mark.parametrize("harm", ["empty", "older", "older in an edit alone"])
def test_a_database_that_is_emptier_or_older_than_the_storages_is_restored(start, tmp_path, harm):
    write(portal := start("own"), "one")
    if harm == "older in an edit alone":
        write(portal, "two")
    with (
        closing(sqlite3.connect(portal.database.path)) as live,
        closing(sqlite3.connect(tmp_path / "old")) as old,
    ):
        live.backup(old)
    write(portal, "two")
    rename_team(portal, sign_in(portal, sub="one", name="one"), "Renamed")
    start.stop()
    (tmp_path / "own/portal.sqlite").write_bytes(b"" if harm == "empty" else (tmp_path / "old").read_bytes())
    for name in ("own", "elsewhere"):
        portal = start(name)
        assert held(portal) == ["one", "two"]
        assert own_team(portal, sign_in(portal, sub="one", name="one")).name == "Renamed"
        start.stop()


@in_folder
def test_a_database_that_is_lost_under_a_running_portal_is_not_backed_up(start, tmp_path):
    write(start("own"), "one")
    start.stop()
    (backup := state.StateBackup(FolderStorage(tmp_path / "storage"), tmp_path / "own")).take_over()
    (tmp_path / "own/portal.sqlite").unlink()
    with pytest.raises(StorageError, match="has lost data"):
        backup.save(list)
    assert held(start("elsewhere")) == ["one"]


def test_without_a_storage_an_emptied_database_stops_the_start(challenge, start_driver):
    (driver := start_driver(challenge)).scored(driver.user("ada"))
    driver.stop()
    (challenge.folder / "state/portal.sqlite").write_bytes(b"")
    with pytest.raises(InputError, match="gone or empty"):
        driver.restart()


SPACE = {"space_host": "space.test", "outputs_gb": 0.0025}
OUTPUTS = {f"runs/{run}/output": os.urandom(1 << 20) for run in range(1, 6)}


def keep(portal, files):
    for key, content in files.items():
        portal.files.put(key, content)
    portal.database.count_change()
    portal.backups.request().result(20)


def on_disk(portal):
    return sorted(int(path.parent.name) for path in portal.files.folder.glob("runs/*/output"))


def test_a_space_starts_without_large_outputs_and_keeps_few_of_them(start):
    keep(first := start("first", **SPACE), OUTPUTS)
    assert len(on_disk(first)) == 2
    second = start("second", **SPACE)
    assert (on_disk(second), second.files.has("runs/3/output")) == ([], True)
    with second.files.at_hand("runs/1/output") as held:
        assert all(second.files.get(key) == content for key, content in OUTPUTS.items())
        assert (held.exists(), on_disk(second)) == (True, [1, 5])
    assert second.backups.stored_bytes >= 5 << 20
    assert on_disk(start("self-hosted")) == [1, 2, 3, 4, 5]


def test_an_output_that_is_replaced_is_the_new_one_whatever_its_size(start):
    portal = start("first", **SPACE)
    keep(portal, {"runs/1/output": b"small", "runs/2/output": OUTPUTS["runs/2/output"]})
    newer = {"runs/1/output": OUTPUTS["runs/1/output"], "runs/2/output": b"small"}
    keep(portal, newer)
    keep(portal, {"runs/3/output": OUTPUTS["runs/3/output"], "runs/4/output": OUTPUTS["runs/4/output"]})
    keep(portal, {"runs/5/open.log": b"text"})
    for later in (start("second", **SPACE), start("third")):
        assert {key: later.files.get(key) for key in newer} == newer


@on_hub
def test_what_the_storage_lacks_stays_on_the_disk_and_a_fetch_outlasts_cuts(start, hub, monkeypatch):
    monkeypatch.setattr("evaluator.downloads._PAUSE_SECONDS", 0)
    keep(portal := start("first", **SPACE), OUTPUTS)
    gone = next(key for key in OUTPUTS if not (portal.files.folder / key).exists())
    hub.outage = 503
    for run in range(6, 10):
        portal.files.put(f"runs/{run}/output", bytes([run]) * (1 << 20))
    with pytest.raises(Failed, match="storage is not answering"):
        portal.files.get(gone)
    hub.outage, hub.mishaps = None, ["cut", 429, "damaged"]
    assert portal.files.get(gone) == OUTPUTS[gone]
    assert on_disk(portal)[-4:] == [6, 7, 8, 9]


@in_folder
def test_large_outputs_in_the_packs_of_format_1_move_out_of_them(start, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(state, "is_large", lambda *_: False)
        keep(start("first"), OUTPUTS)
        start.stop()
    manifest = tmp_path / "storage/state/manifest.json"
    manifest.write_text(manifest.read_text().replace('"format":2', '"format":1'))
    write(start("second", **SPACE), "one")
    third = start("third", **SPACE)
    assert (on_disk(third), held(third)) == ([], ["one"])
    assert {key: third.files.get(key) for key in OUTPUTS} == OUTPUTS


@pytest.mark.parametrize("flags", [[], ["--media_on_runners"]])
def test_a_backup_holds_the_images_of_train_and_of_a_removed_task_and_names_what_it_lacks(
    portal, tmp_path, flags
):
    challenge, (row, _) = portal.challenge, portal.challenge.items(1, Split.SAMPLE)
    names = [store_image(noise(seed), challenge.media) for seed in range(3)]
    challenge.write_split(1, Split.TRAIN, [row._replace(media=(name,), key=name) for name in names[:2]])
    challenge.write_split(2, Split.SAMPLE, [row._replace(media=(names[2],))])
    (challenge.media / names[1]).unlink()
    data = portal.database.path.parent
    done = medvqa("backup", challenge.folder, "--to", tmp_path / "copy", "--data-dir", data, *flags)
    assert "lacks 1 images of the train split of task 1" in done.stdout, done.stderr
    assert medvqa("restore", tmp_path / "again", "--source", tmp_path / "copy").returncode == 0
    restored = {path.name for path in (tmp_path / "again/data/media").iterdir()}
    assert {names[0], names[2]} <= restored
    assert (challenge.hidden_items(1)[0].media[0] in restored) == (not flags)
