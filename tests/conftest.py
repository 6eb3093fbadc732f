import gc
import os
import shutil
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import httpcore2
import pytest
from huggingface_hub import close_session
from hypothesis import settings
from sqlalchemy import create_engine
from sqlalchemy.util import LRUCache

from evaluator.errors import Failed
from evaluator.hub import Hub
from evaluator.pipeline import evaluate
from evaluator.reading.model import model_folder
from evaluator.running.machine import Machine
from portal.opening import open_portal
from portal.queue.leases import DatabaseQueue
from portal.settings import Settings
from portal.store.database import Database
from portal.store.folder import DATABASE
from tests.support import sandboxes
from tests.support.challenges import small_challenge
from tests.support.hub import TOKEN, StandInHub
from tests.support.needs import SCORING, need
from tests.support.portals import Clock, Driver
from tests.support.restarts import RestartingDriver
from tests.support.sweeps import leave_out_sweeps
from tests.support.tls import loopback_tls

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The folders with the longest tests go first. Run last, they would leave a core idle."""
    first = ("tests", "web", "runner", "portal", "setting_up", "reviews", "cli", "submissions", "leaderboard")
    items.sort(key=lambda item: (*first, item.path.parent.name).index(item.path.parent.name))
    # One process has this file, for half of the whole run.
    items.sort(key=lambda item: item.path.name != "test_preset_bases.py")


def pytest_collection_finish():
    """Or each full collection would walk all that the tests import."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_itemcollected(item):
    is_whole_portal = item.path.parent.name in (
        "cli",
        "web",
        "backup",
        "leaderboard",
        "setting_up",
        "notices",
    )
    is_heavy = item.get_closest_marker("heavy")
    if is_whole_portal or is_heavy or {"sandboxed", "start_driver", "reader_folder"} & set(item.fixturenames):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def medvqa_home(tmp_path_factory):
    """One for all test processes, so that the base environment is built once."""
    root = tmp_path_factory.getbasetemp()
    home = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "home"
    os.umask(0o022)
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("MEDVQA_", "OAUTH_", "SPACE_", "HF_TOKEN")):
                patch.delenv(name)
        patch.setenv("MEDVQA_HOME", str(home))
        # Only tests that ask for the reader's model get it, so all others show that they need none.
        patch.setenv("MEDVQA_READER", str(home / "no-reader"))
        patch.setenv("HF_TOKEN_PATH", str(home / "no-token"))
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        # Tests run side by side, and torch's threads slow each other when they outnumber the cores.
        patch.setenv("OMP_NUM_THREADS", "1")
        yield home


@pytest.fixture(scope="session", autouse=True)
def certificates_loaded_once():
    """Each HTTP client would load them again, which takes longer than most tests."""
    load = httpcore2.default_ssl_context
    of_file = cache(lambda _, **options: load(**options))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            httpcore2, "default_ssl_context", lambda **how: of_file(os.getenv("SSL_CERT_FILE"), **how)
        )
        yield


@pytest.fixture(scope="session", autouse=True)
def statements_compiled_once():
    """Each test's database would compile all its SQL again. The cache's keys include the dialect."""
    first, compiled = create_engine("sqlite://"), LRUCache(2000)
    first.connect().close()

    def create(*arguments, **options):
        engine = create_engine(*arguments, **options, execution_options={"compiled_cache": compiled})
        engine.dialect = first.dialect
        return engine

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("portal.store.database.create_engine", create)
        yield


@pytest.fixture(autouse=True)
def sweeps_only_where_marked(request):
    # Not the fixture `monkeypatch`, which Hypothesis refuses.
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("sweeps"):
            leave_out_sweeps(patch.setattr)
        yield


@pytest.fixture(scope="session")
def scoring_data():
    need(SCORING.is_dir(), "the reference data in ../shared/scoring is not here")
    return SCORING


@pytest.fixture(scope="session")
def reader_folder(medvqa_home):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MEDVQA_READER")
        try:
            return model_folder()
        except Failed as error:
            need(False, error.failure.message)


@pytest.fixture
def reader_model(reader_folder, monkeypatch):
    monkeypatch.setenv("MEDVQA_READER", str(reader_folder))


@pytest.fixture(scope="session")
def sandboxed(medvqa_home):
    machine = Machine.examine(medvqa_home / "runner", Hub())
    need(machine.problem is None, f"no sandbox: {machine.problem}")
    return machine


@pytest.fixture(scope="session")
def playwright():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="session")
def chromium(playwright):
    from tests.support.pages import launch

    return launch(playwright, "chromium")


@pytest.fixture(scope="module")
def firefox(playwright):
    """It takes processor time even while it has no page."""
    from tests.support.pages import launch

    with launch(playwright, "firefox") as firefox:
        yield firefox


@pytest.fixture
def browser(request):
    """Chromium, unless the test is run `in_each_browser`. A page that is left open would go on polling."""
    chosen = request.getfixturevalue(getattr(request, "param", "chromium"))
    yield chosen
    for context in chosen.contexts:
        context.close()


@pytest.fixture
def hub():
    with StandInHub() as hub:
        yield hub


@pytest.fixture
def tls_hub(tmp_path, monkeypatch):
    """The client reads a 401 as a missing repo only over HTTPS."""
    context, certificate = loopback_tls(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    close_session()
    with StandInHub(context) as hub:
        yield hub
    close_session()


@pytest.fixture
def machine(sandboxed, hub):
    return replace(sandboxed, hub=Hub(token=TOKEN, endpoint=hub.url))


@pytest.fixture
def machine_of(machine, monkeypatch):
    """Gives the machine with another kind of sandbox, which has passed the self-test."""
    # Outside pytest's folders, which the sandbox's user cannot enter.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)

        def examine(kind):
            sandboxes.choose(kind, monkeypatch, Path(folder))
            found = Machine.examine(machine.folder, machine.hub)
            assert (found.problem, found.sandbox.title.lower()) == (None, kind.split()[0])
            return found

        yield examine


@pytest.fixture
def challenge(tmp_path):
    return small_challenge(tmp_path / "challenge")


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """So that the migrations are not run for each test."""
    database = Database(tmp_path_factory.mktemp("empty") / DATABASE)
    database.migrate()
    database.engine.dispose()
    return database.path


@pytest.fixture
def portal(challenge, hub, clock, empty_database, tmp_path):
    shutil.copytree(empty_database.parent, tmp_path / "state", dirs_exist_ok=True)
    chosen = Settings(organizers=("chair",), **hub.environment)
    with open_portal(challenge, tmp_path / "state", settings=chosen) as portal:
        portal.now = clock
        yield portal


@pytest.fixture
def driver(portal, hub, tmp_path):
    return Driver(portal, DatabaseQueue(portal, tmp_path / "inputs"), hub)


@pytest.fixture
def start_driver(hub, clock, empty_database):
    """Gives a driver that can restart its portal."""
    drivers = []

    def start(challenge):
        if not (challenge.folder / "state").exists():
            shutil.copytree(empty_database.parent, challenge.folder / "state")
        drivers.append(driver := RestartingDriver(challenge.folder, hub, clock))
        driver.restart()
        return driver

    yield start
    for driver in drivers:
        driver.stop()


@pytest.fixture
def run_repo(challenge, machine, hub, tmp_path):
    """Runs files as a Hub repo. Returns the evaluation and the last progress, which holds the logs."""
    owner = f"team-{os.urandom(4).hex()}"

    def run(files, *, machine=machine, challenge=challenge, name="model", **limits):
        hub.push(f"{owner}/{name}", files, gated=True)
        task = challenge.config.task(1)
        task = task.model_copy(update={"limits": task.limits.model_copy(update=limits)})
        seen = []
        return evaluate(challenge, task, machine, f"{owner}/{name}", report=seen.append), seen[-1]

    run.owner = owner
    return run
