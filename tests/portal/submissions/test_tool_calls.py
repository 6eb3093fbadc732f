"""What a portal does with a task's tools: trajectories, faults, changes, and participants' own checks."""

import json

import pytest

from evaluator.errors import InputError, Reason
from evaluator.running.job import Stage
from portal.backup.challenge import backup_files
from portal.queue.health import problems
from portal.setting_up.description import digest_of, file_text, replace_text
from portal.submissions.admission import allowance
from portal.submissions.changes import cancel
from portal.submissions.sample_calls import try_tools
from tests.support.challenges import HIDDEN_ANSWER, HIDDEN_QUESTION, small_challenge
from tests.support.portals import CHAIR, leaderboard
from tests.support.repos import script, write_folder
from tests.support.servers import Served, medvqa
from tests.support.tools import ASKS_THE_TOOL, CODE_CANARY, HIDDEN_RESULT, TOOLS, tool_challenge
from tests.support.web import Site

NOTES = """
    for row in rows:
        call(row["index"], "look_up", {"part": "note"})
        call(row["index"], "<script>alert(1)</script>", {"part": "\\ud800"})
"""


@pytest.fixture
def challenge(tmp_path):
    return tool_challenge(tmp_path / "challenge", task="shard_rows = 2")


def run_all(driver, machine, actor, number):
    while driver.latest_run(actor, number).state not in ("scored", "failed"):
        driver.run_next(machine)
    return driver.latest_run(actor, number)


def test_organizers_read_the_hidden_calls_beside_the_answers_and_a_team_its_rehearsals(
    portal, driver, machine
):
    ada, site = driver.user("ada"), Site(portal)
    run = run_all(driver, machine, ada, driver.submit(ada, script(ASKS_THE_TOOL + NOTES)))
    assert leaderboard(portal).rows[0].scores["accuracy"] == 1
    page, api = f"/runs/{run.id}/trajectory", f"/api/v1/runs/{run.id}"
    hidden = site.client("chair").get(f"{page}?hidden=true").text
    assert hidden.count(HIDDEN_RESULT) == 4 and f"Answer: <b>{HIDDEN_ANSWER}</b>" in hidden
    assert "<script>alert" not in hidden and "There is no tool" in hidden
    lines = [
        json.loads(line) for line in site.client("chair").get(f"{api}/hidden-trajectory").text.splitlines()
    ]
    first_calls = {line["id"]: line["trajectory"][0] for line in lines}
    assert len(lines) == 4 and first_calls["public-3"] == {
        "step": 1,
        "tool": "look_up",
        "arguments": {"part": "answer"},
        "result": {"answer": HIDDEN_ANSWER},
    }
    team = site.client("ada")
    own = "".join(
        team.get(path).raise_for_status().text for path in (page, f"{api}/trajectory", "/panes/mine")
    )
    assert "published" in own and "Answer: <b>no</b>" in own and page in own
    assert not any(word in own for word in (HIDDEN_RESULT, HIDDEN_ANSWER, HIDDEN_QUESTION, "sample-0"))
    for user, path in (
        ("ada", f"{page}?hidden=true"),
        ("ada", f"{api}/hidden-trajectory"),
        ("bob", page),
        (None, page),
    ):
        assert site.client(user).get(path).is_client_error


def test_a_tool_that_raises_on_a_hidden_row_holds_the_run_at_no_cost_until_it_is_mended(
    start_driver, machine, tmp_path
):
    challenge = tool_challenge(tmp_path / "c")
    data = challenge.folder / "own/data.json"
    data.write_text((whole := data.read_text()).replace("public-image-2", "misspelt"))
    driver = start_driver(challenge)
    ada = driver.user("ada")
    number = driver.submit(ada, script(ASKS_THE_TOOL))
    driver.run_next(machine)
    run = driver.latest_run(ada, number)
    assert run.reason == Reason.TOOL_FAILED and "look_up" not in run.message and run.is_open
    assert driver.queue.lease("runner") is None and allowance(driver.portal, ada, 1).used.total == 0
    hidden_log = Site(driver.portal).client("chair").get(f"/api/v1/runs/{run.id}/hidden-log").text
    assert "KeyError: 'public-image-2'" in hidden_log and "JSONDecodeError" not in hidden_log
    assert "The tool look_up raised an exception." in problems(driver.portal, CHAIR)[0]
    data.write_text(whole)
    driver.restart()
    assert run_all(driver, machine, ada, number).state == "scored"
    assert allowance(driver.portal, ada, 1).used.total == 1


def test_cancelling_a_run_that_a_tool_has_held_costs_only_a_failed_rehearsal(portal, driver):
    ada = driver.user("ada")
    number = driver.submit(ada)
    driver.fail(Reason.TOOL_FAILED, Stage.RUN)
    cancel(portal, ada, number)
    used = allowance(portal, ada, 1).used
    assert (driver.latest_run(ada, number).state, used.total, len(used.failed_rehearsals)) == ("failed", 0, 1)


def test_changed_tools_ask_for_new_runs(start_driver, machine, tmp_path):
    driver = start_driver(challenge := tool_challenge(tmp_path / "c"))
    ada = driver.user("ada")
    run_all(driver, machine, ada, driver.submit(ada, script(ASKS_THE_TOOL)))
    (challenge.folder / "own/tools.py").write_text(TOOLS + "# changed\n")
    driver.restart()
    driver.scoring.score_waiting()
    assert leaderboard(driver.portal).rows[0].is_outdated
    seen = Site(driver.portal).get("admin/tasks/1/rescoring", "chair").json()
    assert seen["left_out"] == [1]


def test_tools_are_backed_up_and_never_come_from_the_browser(start_driver, challenge, tmp_path):
    assert {"own/tools.py", "own/data.json"} <= backup_files(challenge, []).keys()
    portal = start_driver(small_challenge(tmp_path / "plain")).portal
    write_folder(portal.challenge.folder, {"own/tools.py": TOOLS})
    text = file_text(portal, CHAIR)
    with pytest.raises(InputError, match=r"tools in own/tools\.py can be set only in the file on the server"):
        replace_text(portal, CHAIR, f'{text}tools = "own/tools.py"\n', seen=digest_of(text))


def test_the_portals_own_tools_answer_only_for_the_sample(portal, machine):
    try_tools(portal, machine)
    site, route = Site(portal), "/api/v1/tasks/1/tools"
    assert [tool["function"]["name"] for tool in site.client().get(route).json()] == ["look_up", "reach"]
    assert "look_up(part, times)" in site.client().get("/panes/about").text

    def call(user, row, **arguments):
        return site.client(user).post(
            f"{route}/call", json={"row": row, "name": "look_up", "arguments": arguments}
        )

    assert [call("ada", row, part="answer").json() for row in (0, 1)] == [{"answer": "yes"}, {"answer": "no"}]
    assert "must be one of" in call("ada", 0, part="other").json()["error"]
    assert all(
        reply.is_client_error for reply in (call("ada", 2), call("ada", -1), call(None, 0, part="note"))
    )
    portal.sample_tools[1].close()


def test_validate_calls_the_portals_tools_and_gets_none_of_their_files(sandboxed, challenge, hub, tmp_path):
    repo, home = write_folder(tmp_path / "repo", script(ASKS_THE_TOOL)), tmp_path / "home"
    with Served(["serve", challenge.folder], tmp_path / "log", env=hub.environment) as server:
        key = server.client("ada").post("/api/v1/keys", json={}).json()["key"]
        env = {"MEDVQA_PORTAL": server.url, "MEDVQA_KEY": key, "MEDVQA_HOME": str(home)}
        done = medvqa("validate", "--task=1", "--repo_id", repo, "--json", env=env)
    assert done.returncode == 0 and json.loads(done.stdout)["scores"]["accuracy"] == 1, done.stderr
    kept = b"".join(path.read_bytes() for path in home.glob("runner/inputs/**/*") if path.is_file())
    assert b"Is it?" in kept and CODE_CANARY.encode() not in kept and HIDDEN_RESULT.encode() not in kept


def test_a_portal_does_not_start_with_a_tool_that_fails_on_the_sample(sandboxed, tmp_path):
    challenge = tool_challenge(tmp_path / "c", "def broken(row):\n    return 1 / 0\n")
    done = medvqa("serve", challenge.folder, "--port=0", timeout=90)
    assert done.returncode and "ZeroDivisionError: division by zero (tools.py, line 2)" in done.stderr
