"""From a look-alike of DeepTumorVQA's folder to one board with an entry in each of its six tracks."""

import pytest
from playwright.sync_api import expect

from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.starters import starter_files
from portal.leaderboard.reported import import_reported
from portal.leaderboard.tracks import all_tracks
from portal.setting_up.description import TaskEdit, edit_task
from tests.support.deeptumor import deeptumor_folder
from tests.support.pages import inspect, signed_in_page
from tests.support.portals import CHAIR, leaderboard
from tests.support.repos import script
from tests.support.servers import Served, last_run, medvqa, submit, until
from tests.support.sources import from_preset, load
from tests.support.web import Site

MEASURES = """
    from medvqa_tools import call
    for row, prediction in zip(rows, predictions):
        volume = call(row["index"], "measure", {"target": "liver", "measurement_type": "volume_cm3"})["value"]
        options = row["options"]
        prediction["answer"] = min(options, key=lambda letter: abs(float(options[letter]) - volume))
"""
LOOKS = """
    from medvqa_tools import call
    for prediction in predictions:
        organs = call(prediction["index"], "list_available_crops")["available_crops"]
        assert call(prediction["index"], "crop_organ", {"organ": organs[0]})["image_base64"]
        call(prediction["index"], "crop_organ", {"organ": "heart"})
        prediction["answer"] = "B"
"""
GUESSES = 'for prediction in predictions: prediction["answer"] = "A"'
PAPER = "scoring/real/deeptumorvqa/leaderboard.csv"


def test_one_import_leads_to_a_board_of_six_tracks_that_the_oracles_agent_leads(
    sandboxed, browser, hub, tmp_path
):
    folder, source = tmp_path / "challenge", deeptumor_folder(tmp_path / "source", cases=40)
    assert "--source FOLDER" in medvqa("init", folder, "--preset=deeptumorvqa").stdout
    done = medvqa("import", folder, "--source", source, "--cut=sample=1,public=6,private=3")
    tracks = (
        "slice (task 2), video (task 21), volume (task 22), oracle (task 23), predicted (task 24), vision"
    )
    assert tracks in done.stdout and "Task 1 is ready" in done.stdout, done.stdout + done.stderr
    entries = {
        ("slicer", 1): starter_files("volumes", 1),
        ("filmer", 11): script(f"assert (folder / rows[0]['video_name']).exists()\n{GUESSES}", task=11),
        ("stacker", 12): starter_files("volumes", 12),
        ("measurer", 13): script(MEASURES, task=13),
        ("guesser", 13): script(GUESSES, task=13),
        ("measurer", 14): script(MEASURES, task=14),
        ("looker", 15): script(LOOKS, task=15),
    }
    env = hub.environment | {"MEDVQA_ORGANIZERS": "chair"}
    with Served(["serve", folder], tmp_path / "log", env=env) as server:
        chair, runs = server.client("chair"), {}
        for (team, task), files in entries.items():
            hub.push(f"{team}/task{task}", files)
            runs[team, task] = submit(server.client(team), f"{team}/task{task}", task)
        for key, number in runs.items():
            until(lambda number=number: last_run(chair, number)["state"] in ("scored", "failed"), 180)
            runs[key] = run = last_run(chair, number)
            assert run["state"] == "scored", chair.get(f"/api/v1/runs/{run['id']}/log").text
        until(lambda: all(team in {row["team"] for row in server.board(task)} for team, task in entries))
        oracle = {row["team"]: row["scores"]["choice_accuracy"] for row in server.board(13)}
        assert oracle["measurer"] == 1 > server.board(14)[0]["scores"]["choice_accuracy"]
        assert oracle["guesser"] < 0.6

        page = signed_in_page(browser, server, "chair")
        page.get_by_role("link", name="All tracks").click()
        expect(page.locator("#ranking tbody tr")).to_have_count(len(entries) + 1)
        expect(page.locator("#ranking tbody tr").first).to_contain_text("oracle")
        inspect(page, "all-tracks")
        page.get_by_role("link", name="Vision track").click()
        expect(page.locator("#ranking tbody tr")).to_have_count(2)
        page.goto(f"{server.url}/runs/{runs['looker', 15]['id']}/trajectory?hidden=true&page=2")
        assert page.locator("img").first.evaluate("(image) => image.naturalWidth") == 16
        inspect(page, "trajectory")


def test_the_papers_rows_go_to_their_tracks_and_a_correction_keeps_a_track_apart(
    start_driver, scoring_data, tmp_path
):
    challenge = from_preset(tmp_path / "c", "deeptumorvqa", "seed = 0", 'ranks = "models"')
    load(challenge, deeptumor_folder(tmp_path / "source"), "sample=1,public=5")
    driver = start_driver(Challenge(challenge.folder))
    table = {"name": "paper.csv", "content": (scoring_data.parent / PAPER).read_bytes(), "percent": True}
    for _ in range(2):
        told = import_reported(
            driver.portal, CHAIR, 1, columns="choice_accuracy=overall", of_rows=10, **table
        )
    assert told == "38 results are on the board. All are ranked."

    def together():
        boards = {
            task.number: leaderboard(driver.portal, task.number) for task in challenge.config.tracks_of(1)
        }
        return all_tracks(driver.portal.challenge, boards)

    rows = together().board.rows
    counts = {label: [row.label for row in rows].count(label) for label in {row.label for row in rows}}
    assert counts == {"slice": 16, "video": 3, "volume": 10, "oracle": 4, "predicted": 2, "vision": 3}
    assert [row.rank for row in rows[:3]] == [1, 1, 3] and leaderboard(driver.portal, 15).all_rows[
        0
    ].rank == 1

    item = challenge.hidden_items(13)[0]
    driver.apply({item.key: ["B" if item.references == ("A",) else "A"]}, task=13)
    assert together().left_out == ["oracle"]


@pytest.fixture
def only_volumes(start_driver, tmp_path):
    challenge = from_preset(tmp_path / "c", "deeptumorvqa")
    load(challenge, deeptumor_folder(tmp_path / "source", parts=("volume", "oracle")), "sample=1,public=5")
    return start_driver(Challenge(challenge.folder))


def test_a_papers_rows_of_a_track_that_is_not_there_go_to_no_other(only_volumes, scoring_data):
    table = {"name": "paper.csv", "content": (scoring_data.parent / PAPER).read_bytes(), "percent": True}
    told = import_reported(only_volumes.portal, CHAIR, 1, columns="", **table)
    assert told == "14 results are on the board. 24 more are of tracks that are not open."
    assert {row.label for row in leaderboard(only_volumes.portal).all_rows} == {"3D vol", "2D 85-slice"}


def test_set_up_treats_a_track_as_part_of_its_task(only_volumes):
    portal = only_volumes.portal
    only_volumes.edit("quota-1", {"daily": 1})
    assert [portal.challenge.config.task(number).quota.daily for number in (1, 13, 23)] == [1, 1, 10]
    assert "Task 11" not in Site(portal).client("chair").get("/panes/set-up").text.partition("</ul>")[0]
    edit = TaskEdit(number=13, title="Other", kind="choices", metrics="", rank_by="", accepts="repo")
    with pytest.raises(InputError, match="Task 13 is a track"):
        edit_task(portal, CHAIR, edit)
