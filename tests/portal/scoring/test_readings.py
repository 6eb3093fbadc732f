"""The reader on a portal. The replies are model-written."""

import csv

import pytest

from evaluator.items import Split
from portal.exports.predictions import predictions_file
from portal.submissions.history import run_log
from portal.submissions.uploads import submit_file
from tests.support.challenges import large_challenge
from tests.support.pages import inspect, signed_in_page
from tests.support.portals import CHAIR, leaderboard
from tests.support.servers import Served, medvqa, until
from tests.support.web import Site

WORDY = "Based on the scan, there is a mass in the {} part."
SCRIPT = """
import json, os, pathlib
rows = pathlib.Path(os.environ["MEDVQA_INPUT"], "metadata.jsonl").read_text().splitlines()
replies = ["I am unable to tell.", "The scan shows that there is a mass."]
answers = [{"index": index, "answer": replies[index % 2]} for index in range(len(rows))]
pathlib.Path("predictions_1.json").write_text(json.dumps({"predictions": answers}))
"""


@pytest.fixture
def challenge(tmp_path):
    challenge = large_challenge(tmp_path / "c", images=20, questions=1, task='accepts = ["repo", "file"]')
    for split in (Split.SAMPLE, Split.PUBLIC, Split.PRIVATE):
        items = [item._replace(inputs={"question": "Is there a mass?"}) for item in challenge.items(1, split)]
        challenge.write_split(1, split, items)
    return challenge


def run_file(challenge, reply):
    rows = (f'{item.key},"{reply(number)}"\n' for number, item in enumerate(challenge.hidden_items(1)))
    return f"id,answer\n{''.join(rows)}".encode()


def upload(driver, name, reply):
    content = run_file(driver.portal.challenge, reply)
    return submit_file(driver.portal, driver.user(name), task=1, name="run.csv", content=content).submission


def test_a_run_waits_for_the_model_at_no_cost_and_is_read_once(
    portal, driver, clock, reader_folder, monkeypatch
):
    from evaluator.reading import model

    model._model.cache_clear()
    wordy = upload(driver, "ada", lambda _: WORDY.format("left"))
    upload(driver, "bob", lambda _: "no")
    for _ in range(10):
        driver.scoring.score_waiting()
        clock.advance(days=1)
    run = driver.latest_run(driver.user("chair"), wordy)
    assert (run.state, run.reason, run.fault) == ("scoring", "reader_unavailable", "platform")
    assert "MEDVQA_READER" in run.message
    assert [row.team for row in leaderboard(portal).rows] == ["bob"]

    monkeypatch.setenv("MEDVQA_READER", str(reader_folder))
    driver.scoring.score_waiting()
    assert [(row.team, row.scores["accuracy"]) for row in leaderboard(portal).rows] == [
        ("ada", 1),
        ("bob", 0),
    ]
    monkeypatch.setattr(model, "_answers", None)
    driver.apply({"public-0-0": ["no"]})
    assert leaderboard(portal).rows[0].scores["accuracy"] == 0.95
    table = csv.DictReader(predictions_file(portal, CHAIR, run.id).decode("utf-8-sig").splitlines())
    assert {(row["reading"], row["reference"]) for row in table} == {("yes", "yes"), ("yes", "no")}


def test_a_long_reading_takes_turns_with_other_teams_runs(portal, driver, reader_model, monkeypatch):
    monkeypatch.setattr("portal.scoring.folders._TURN_SECONDS", 0.05)
    upload(driver, "ada", WORDY.format)
    upload(driver, "bob", lambda _: "no")
    order = []

    def note():
        order.extend(row.team for row in leaderboard(portal).rows if row.team not in order)

    monkeypatch.setattr(portal.signals.results_changed, "send", note)
    driver.scoring.score_waiting()
    assert order == ["bob", "ada"]


def test_a_team_is_told_how_its_sample_replies_were_read_and_nothing_of_its_hidden_ones(
    portal, driver, machine, reader_model
):
    number = driver.submit(ada := driver.user("ada"), {"submission_task1.py": SCRIPT})
    driver.run_next(machine)
    run = driver.latest_run(ada, number)
    assert "No answer was found in 1 of 2 replies to the sample." in " ".join(run.warnings)
    assert "'The scan shows that there is a mass.' was read as 'yes'." in run_log(portal, ada, run.id)
    assert Site(portal).client("ada").get(f"/runs/{run.id}/readings").status_code == 403


def test_validate_tells_how_the_replies_were_read(challenge, sandboxed, reader_model, tmp_path):
    (repo := tmp_path / "repo").mkdir()
    (repo / "submission_task1.py").write_text(SCRIPT)
    done = medvqa("validate", "--competition", challenge.folder, "--task=1", "--repo_id", repo)
    assert "'I am unable to tell.' was read as no answer." in done.stdout, done.stderr


def test_an_organizer_sees_a_runs_readings(challenge, reader_model, browser, hub, tmp_path):
    replies = [WORDY.format("upper"), "I'm unable to say whether there is a <b>mass</b>.", "No.", "yes"]
    env = hub.environment | {"MEDVQA_ORGANIZERS": "chair", "MEDVQA_WORKER": "false"}
    with Served(["serve", challenge.folder], tmp_path / "log", env=env) as server:
        content = run_file(challenge, lambda number: replies[number % 4])
        server.client("ada").post("/api/v1/tasks/1/run-files?name=a.csv", content=content).raise_for_status()
        until(server.board)
        admin = signed_in_page(browser, server, "chair", "Admin")
        with admin.expect_popup() as opened:
            admin.get_by_role("link", name="readings").first.click()
        page = opened.value
        assert "No answer was found in 10 of its 40 replies." in page.get_by_role("main").inner_text()
        assert replies[1] in page.get_by_role("row").nth(1).inner_text()
        inspect(page, "readings")
