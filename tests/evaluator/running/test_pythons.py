import shutil
import subprocess
import threading

import pytest

from evaluator.errors import Failed, Reason
from evaluator.items import Split
from evaluator.running.environments.pythons import find_python, wanted_python
from evaluator.running.log import Log
from evaluator.running.sandboxes.command import GUEST
from tests.support.bases import challenge_with_base, lock_of
from tests.support.needs import need
from tests.support.repos import script, write_folder


@pytest.fixture(autouse=True)
def no_download_by_uv(monkeypatch):
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")


@pytest.fixture
def micromamba():
    need(shutil.which("micromamba"), "micromamba is not installed")


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({}, "3.11"),
        ({".python-version": "3.10\n"}, "3.10"),
        ({".python-version": "3.12.4\r\n"}, "3.12"),
        ({".python-version": "3.13".encode("utf-16")}, "3.13"),
        ({".python-version": "# not 3.9\ncpython@3.13\n3.12\n"}, "3.13"),
        ({".python-version": "3.10.14/envs/vqa"}, "3.10"),
        ({".python-version": "miniconda3-latest"}, "3.11"),
        ({".python-version": "3.7"}, "3.9"),
        ({"pyproject.toml": 'project.requires-python = ">=3.9"'}, "3.11"),
        ({"pyproject.toml": 'project.requires-python = ">=3.12"'}, "3.12"),
        ({"pyproject.toml": 'project.requires-python = "==3.10.12"'}, "3.10"),
        ({"pyproject.toml": 'project.requires-python = "any"'}, "3.11"),
        ({"pyproject.toml": "not [toml"}, "3.11"),
        ({"pyproject.toml": 'project.requires-python = ">=3.12"', ".python-version": "3.13"}, "3.13"),
    ],
)
def test_a_repo_chooses_its_python(tmp_path, files, wanted):
    assert wanted_python(write_folder(tmp_path, files), "3.11", Log(1024)) == wanted


def test_a_python_that_is_not_released_is_the_teams_to_mend(tmp_path):
    with pytest.raises(Failed, match=r"3\.99, which is not released") as raised:
        wanted_python(write_folder(tmp_path, {".python-version": "3.99"}), "3.11", Log(1024))
    assert raised.value.failure.fault == "participant"


def test_a_runner_without_a_source_of_pythons_names_the_sources(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Failed, match="micromamba") as raised:
        find_python("3.9", tmp_path, Log(1024), threading.Event())
    assert (raised.value.failure.reason, raised.value.failure.fault) == (
        Reason.NETWORK_UNAVAILABLE,
        "platform",
    )


@pytest.mark.parametrize(
    ("version", "only_there"),
    [("3.10", "from pkgutil import ImpImporter"), ("3.13", "from copy import replace")],
)
def test_a_repo_is_scored_on_the_python_that_it_names(
    micromamba, run_repo, machine, tmp_path, version, only_there
):
    # Each Python needs its own build of it.
    challenge = challenge_with_base(tmp_path / "own", "pillow")
    locked = challenge.with_lock(lock_of(challenge.config.asked_base, machine))
    body = f"{only_there}\nimport PIL.Image, sqlite3, ssl\nprint('running on', sys.version)"
    result, progress = run_repo(script(body) | {".python-version": version}, challenge=locked)
    assert result.failure is None, progress.log
    assert result.scores[Split.PUBLIC].scores["accuracy"] == 3 / 4
    assert result.record.python.startswith(f"{version}.")
    assert f"running on {version}." in progress.hidden_log


def test_the_guest_programs_run_on_the_oldest_python(micromamba, run_repo, machine, tmp_path):
    challenge = challenge_with_base(tmp_path / "own", top='redirected_datasets = ["lab/questions"]')
    repo = script("print('hooks:', sorted(sys.modules['sitecustomize']._PATCHES))") | {
        ".python-version": "3.9"
    }
    result, progress = run_repo(repo, challenge=challenge)
    assert result.failure is None, progress.log
    assert result.record.python.startswith("3.9.")
    assert "hooks: ['datasets" in progress.hidden_log

    python = find_python("3.9", machine.folder, Log(1024), threading.Event())
    compile_all = "import sys\nfor path in sys.argv[1:]: compile(open(path, 'rb').read(), path, 'exec')"
    done = subprocess.run([python, "-c", compile_all, *GUEST.rglob("*.py")], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
