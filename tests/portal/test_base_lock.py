import json
import shutil

import pytest

from evaluator.base_environment import OWN_PYTHON
from evaluator.challenge.folder import Challenge
from evaluator.challenge.lock import LOCK_NAME, read_lock
from portal.base_lock import lock_base
from portal.context import Mode
from portal.opening import open_portal
from portal.settings import Settings
from portal.store.folder import data_folder
from tests.support.bases import challenge_with_base, new_runner
from tests.support.indexes import Index, as_only_index
from tests.support.servers import Served, medvqa
from tests.support.web import Site

FIRST_VERSIONS = {"loader": "1.0"}


@pytest.fixture
def index():
    with Index() as index, as_only_index(index):
        index.release("loader", "1.0")
        yield index


@pytest.fixture
def challenge(index, tmp_path):
    return challenge_with_base(tmp_path / "challenge", "loader")


@pytest.fixture
def start(machine, hub):
    """Starts and stops a folder's portal, and gives the base that it had."""

    def start(folder):
        settings = Settings(**hub.environment)
        with open_portal(Challenge(folder), data_folder(folder), settings=settings) as portal:
            lock_base(portal, machine)
            return portal.challenge.base

    return start


def release_newer(index):
    index.release("loader", "2.0", day="2025-01-01")


def test_the_command_locks_once_and_moves_only_with_a_date(sandboxed, challenge, index):
    first = medvqa("lock", challenge.folder)
    assert "loader==1.0\nWrote" in first.stdout, first.stderr

    release_newer(index)
    index.release("loader", "3.0", day="2026-01-01")
    assert "is as it was" in medvqa("lock", challenge.folder).stdout
    assert read_lock(challenge.folder).versions == FIRST_VERSIONS

    assert medvqa("lock", challenge.folder, "--as_of", "2025-06-01").returncode == 0
    base = Challenge(challenge.folder).base
    assert (str(base.packages_as_of), base.versions) == ("2025-06-01", {"loader": "2.0"})


def test_a_date_that_cannot_be_locked_changes_no_file(sandboxed, challenge):
    before = (challenge.folder / "challenge.toml").read_text()
    done = medvqa("lock", challenge.folder, "--as_of", "2020-01-01")
    assert done.returncode == 1
    assert done.stderr.startswith("The base environment cannot be locked.")
    assert (challenge.folder / "challenge.toml").read_text() == before
    assert read_lock(challenge.folder) is None


def test_a_served_portal_locks_at_its_first_start_and_tells_participants(sandboxed, challenge, hub, tmp_path):
    env = hub.environment | {"MEDVQA_WORKER": "false"}
    with Served(["serve", challenge.folder], tmp_path / "log", env=env) as served, served.client() as visitor:
        told = visitor.get("/api/v1/challenge").json()["base"]
    assert (told["python"], told["versions"]) == (OWN_PYTHON, FIRST_VERSIONS)
    assert json.loads((challenge.folder / LOCK_NAME).read_text()) == told


def test_a_portal_keeps_its_lock_when_the_folders_file_is_gone(challenge, index, start):
    first = start(challenge.folder)
    (challenge.folder / LOCK_NAME).unlink()
    release_newer(index)
    assert first.versions == FIRST_VERSIONS
    assert start(challenge.folder) == first == read_lock(challenge.folder)


def test_the_lock_survives_backup_and_restore(challenge, index, start, tmp_path):
    first = start(challenge.folder)
    assert medvqa("backup", challenge.folder, "--to", tmp_path / "backup").returncode == 0
    shutil.rmtree(challenge.folder)
    release_newer(index)
    restored = tmp_path / "restored"
    assert medvqa("restore", restored, "--source", tmp_path / "backup").returncode == 0
    assert read_lock(restored) == first

    # The portal's data has a copy of its own.
    (restored / LOCK_NAME).unlink()
    assert start(restored).versions == FIRST_VERSIONS


def test_an_existing_challenge_keeps_the_versions_that_its_runs_recorded(driver, index, machine, tmp_path):
    submission = driver.submit(ada := driver.user("ada"))
    driver.run_next(new_runner(machine, tmp_path / "runner"))
    assert driver.latest_run(ada, submission).record.packages == FIRST_VERSIONS
    release_newer(index)
    lock_base(driver.portal, machine)
    driver.submit(driver.user("bo"))
    assert driver.queue.lease("runner").job.base.versions == FIRST_VERSIONS


def test_a_dress_rehearsal_leaves_the_locking_to_a_portal_that_has_data(challenge, machine, hub, tmp_path):
    settings = Settings(**hub.environment)
    with open_portal(challenge, data_folder(challenge.folder), settings=settings):
        pass
    with open_portal(challenge, tmp_path / "trial", settings=settings, mode=Mode(try_out=True)) as rehearsal:
        lock_base(rehearsal, machine)
        assert rehearsal.challenge.base.versions == FIRST_VERSIONS
    assert read_lock(challenge.folder) is None


def test_a_damaged_copy_in_the_portals_data_is_replaced_by_the_folders(portal, index, machine):
    lock_base(portal, machine)
    intact = portal.files.get(LOCK_NAME)
    portal.files.put(LOCK_NAME, intact[:20])
    release_newer(index)
    lock_base(portal, machine)
    assert portal.files.get(LOCK_NAME) == intact


def test_a_portal_that_cannot_lock_opens_and_keeps_the_reason(portal, index, machine):
    index.files.clear()
    lock_base(portal, machine)
    assert portal.challenge.base.versions is None
    assert portal.lock_problem.startswith("The base environment cannot be locked.")


def test_the_submit_tab_shows_the_lock(portal, index, machine):
    index.release("loader", "1.1", requires=["parts"])
    index.release("parts", "0.3")
    lock_base(portal, machine)
    site = Site(portal)
    (path,) = [path for _, path in site.routes() if path.endswith("/terms")]
    terms = site.client().get(path, params={"task": 1}).text
    for words in (f"Python {OWN_PYTHON}<", "<code>loader==1.1</code>", "All 2 locked versions", "parts==0.3"):
        assert words in terms
