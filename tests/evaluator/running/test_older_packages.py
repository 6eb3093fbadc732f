import io
import os
import sys
from datetime import UTC, date, datetime

import pytest

from evaluator.errors import Reason
from evaluator.items import Split
from evaluator.pipeline import evaluate
from evaluator.running.job import Record
from portal.cli.working_versions import offer_working_versions
from portal.submissions.intake import submit_repo
from portal.submissions.reruns import rerun
from tests.support.bases import challenge_with_base, new_runner
from tests.support.indexes import Index, as_only_index
from tests.support.repos import script, write_folder
from tests.support.servers import medvqa

COMMITTED = "2026-06-01T00:00:00Z"
RETRY = "Trying once more"
USES_OLD_FUNCTION = "import loader; print('loader is', loader.VERSION); loader.load()"
WORKED = Record(packages={"loader": "1.0", "torch": "2.9.0+cu128"}, packages_as_of=date(2026, 6, 1))


@pytest.fixture
def index():
    """The release after the commit has dropped `load`."""
    with Index() as index, as_only_index(index):
        index.release("basics", "1.0")
        index.release("loader", "1.0", day="2026-01-01", code="def load(): pass")
        index.release("loader", "2.0", day="2026-09-01")
        yield index


@pytest.fixture
def challenge(index, tmp_path):
    return challenge_with_base(tmp_path / "challenge", "basics")


@pytest.fixture
def run_commit(challenge, machine, hub, tmp_path):
    runner = new_runner(machine, tmp_path / "runner")

    def run(body, requirements="loader", *, at=COMMITTED, challenge=challenge):
        hub.push("ada/model", script(body) | {"requirements.txt": requirements}, at=at)
        seen = []
        result = evaluate(challenge, challenge.config.task(1), runner, "ada/model", report=seen.append)
        return result, seen[-1]

    return run


@pytest.mark.parametrize("named_by", ["team", "base"])
def test_a_script_that_a_newer_release_breaks_is_scored_with_the_packages_of_its_commit(
    run_commit, tmp_path, named_by
):
    challenge = challenge_with_base(tmp_path / "own", "basics", *(["loader"] if named_by == "base" else []))
    result, progress = run_commit(
        USES_OLD_FUNCTION, "loader" if named_by == "team" else "", challenge=challenge
    )
    assert result.failure is None, progress.log
    assert result.scores[Split.PUBLIC].scores["accuracy"] == 3 / 4
    assert result.record.packages == {"basics": "1.0", "loader": "1.0"}
    assert result.record.packages_as_of == date(2026, 6, 1)
    assert "as of the commit's date, 2026-06-01: loader 1.0 for 2.0." in progress.log
    assert "Pin those versions" in result.warnings[0]
    assert "loader is 1.0" in progress.hidden_log


def test_the_second_try_keeps_the_torch_that_is_installed(run_commit, index):
    index.release("torch", "2.3.0")
    index.release("torch", "2.9.0", day="2026-09-01")
    result, progress = run_commit(USES_OLD_FUNCTION, "loader\ntorch")
    assert result.failure is None, progress.log
    assert result.record.packages == {"basics": "1.0", "loader": "1.0", "torch": "2.9.0"}


@pytest.mark.parametrize(
    ("body", "requirements", "at"),
    [
        pytest.param(USES_OLD_FUNCTION, "loader", "2026-10-01T00:00:00Z", id="no release since"),
        pytest.param(USES_OLD_FUNCTION, "loader==2.0", COMMITTED, id="pinned to a later one"),
        pytest.param(USES_OLD_FUNCTION, "loader", "2020-01-01T00:00:00Z", id="older than this Python"),
        pytest.param("open('/home/' + 'ada/model.pt')", "loader", COMMITTED, id="not of packages"),
    ],
)
def test_there_is_no_second_try_where_it_cannot_help(run_commit, body, requirements, at):
    result, progress = run_commit(body, requirements, at=at)
    assert result.failure.reason == Reason.CRASHED
    assert RETRY not in progress.log
    assert progress.log.count("Traceback") == 1


def test_the_first_failure_stands_if_the_second_try_fails_too(run_commit):
    result, progress = run_commit("import loader\nif loader.VERSION == '2.0': import sklearn\n1 / 0")
    assert "Add scikit-learn" in result.failure.message
    assert progress.log.count(RETRY) == 1
    assert "the first failure stands" in progress.log
    assert (result.record.packages["loader"], result.record.packages_as_of) == ("2.0", None)


def test_a_rerun_on_another_runner_starts_with_the_set_that_worked(driver, hub, machine, tmp_path):
    ada = driver.user("ada")
    hub.push("ada/model", script(USES_OLD_FUNCTION) | {"requirements.txt": "loader"}, at=COMMITTED)
    submission = submit_repo(driver.portal, ada, task=1, repo="ada/model").submission
    driver.run_next(new_runner(machine, tmp_path / "first"))
    first = driver.latest_run(ada, submission)
    rerun(driver.portal, driver.user("chair"), submission)
    driver.run_next(new_runner(machine, tmp_path / "second"))
    second = driver.latest_run(ada, submission)

    assert first.id != second.id
    for run in (first, second):
        assert run.state == "scored"
        assert (run.record.packages["loader"], run.record.packages_as_of) == ("1.0", date(2026, 6, 1))


def test_validate_prints_the_versions_that_worked(sandboxed, challenge, tmp_path):
    repo = write_folder(tmp_path / "repo", script(USES_OLD_FUNCTION) | {"requirements.txt": "loader"})
    saved = datetime(2026, 6, 1, tzinfo=UTC).timestamp()
    for path in repo.iterdir():
        os.utime(path, (saved, saved))
    flags = ["--competition", challenge.folder, "--task", 1, "--repo_id", repo]
    done = medvqa("validate", *flags, input="y\n", env={"MEDVQA_HOME": str(tmp_path / "home")})
    assert done.returncode == 0, done.stderr
    assert "Add them to requirements.txt:\nbasics==1.0\nloader==1.0\n" in done.stderr
    assert (repo / "requirements.txt").read_text() == "loader"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("files", "reply", "lines"),
    [
        ({"requirements.txt": "loader\ntorch"}, "y", ["loader", "torch", "loader==1.0"]),
        ({"requirements.txt": "loader".encode("utf-16")}, "y", ["loader", "loader==1.0"]),
        ({"requirements.txt": "loader"}, "", ["loader"]),
        ({"pyproject.toml": 'project.dependencies = ["loader>=1"]'}, "y", ["loader>=1", "loader==1.0"]),
        ({}, "y", ["loader==1.0"]),
    ],
)
def test_validate_writes_the_versions_but_torchs_if_the_user_agrees(
    tmp_path, monkeypatch, files, reply, lines
):
    monkeypatch.setattr(sys, "stdin", Terminal(f"{reply}\n"))
    offer_working_versions(WORKED, str(write_folder(tmp_path, files)))
    written = (tmp_path / "requirements.txt").read_text().splitlines()
    assert [line for line in written if line and not line.startswith("#")] == lines


def test_validate_offers_nothing_if_the_first_try_passed(tmp_path, capsys):
    offer_working_versions(Record(packages=WORKED.packages), str(tmp_path))
    assert capsys.readouterr().err == ""
