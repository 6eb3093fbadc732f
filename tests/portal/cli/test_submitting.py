"""The commands in this process, calling the portal's real application."""

import io
import json

import pytest

from evaluator.errors import InputError, Reason
from evaluator.running.job import Stage
from portal.cli.status import status
from portal.cli.submit import submit
from tests.support.web import Site

pytestmark = pytest.mark.filterwarnings("ignore:You should not use the .timeout. argument")


@pytest.fixture
def api(portal, monkeypatch):
    client = Site(portal).client("ada")
    monkeypatch.setenv("MEDVQA_PORTAL", str(client.base_url))
    monkeypatch.setenv("MEDVQA_KEY", client.post("/api/v1/keys", json={}).json()["key"])
    monkeypatch.setattr("portal.client.api._http", lambda: client)
    return client


def test_a_failure_that_used_a_run_is_asked_about_on_a_terminal_alone(driver, api, monkeypatch, capsys):
    def submit_again(typed, *, is_terminal, **flags):
        monkeypatch.setattr("sys.stdin", keyboard := io.StringIO(typed))
        keyboard.isatty = lambda: is_terminal
        submit(1, "ada/model", as_json=True, **flags)
        return capsys.readouterr()

    driver.submit(driver.user("ada"))
    driver.fail(Reason.CRASHED, Stage.RUN)
    with pytest.raises(InputError, match=r"The script ended with an error.* Pass --again"):
        submit_again("y\n", is_terminal=False)
    with pytest.raises(InputError, match="It was not submitted again"):
        submit_again("\n", is_terminal=True)
    said = submit_again("y\n", is_terminal=True)
    assert "which used a run" in said.err and json.loads(said.out)["is_new_run"]
    driver.fail(Reason.CRASHED, Stage.RUN)
    assert json.loads(submit_again("", is_terminal=False, again=True).out)["is_new_run"]


def test_status_marks_what_counts_and_prints_the_apis_json(driver, api, capsys):
    def marks():
        status()
        return [line.partition(" (")[2].partition(")")[0] for line in capsys.readouterr().out.splitlines()]

    best, other = (driver.scored(driver.user("ada"), answer) for answer in ("yes", "no"))
    assert marks() == ["", "final, as your best"]
    api.post(f"/api/v1/submissions/{other}", json={"is_final": True}).raise_for_status()
    assert marks() == ["final submission", ""]
    api.post(f"/api/v1/submissions/{best}", json={"is_withdrawn": True}).raise_for_status()
    assert marks() == ["final submission", "withdrawn"]
    status(as_json=True)
    assert json.loads(capsys.readouterr().out) == {"submissions": api.get("/api/v1/submissions").json()}
