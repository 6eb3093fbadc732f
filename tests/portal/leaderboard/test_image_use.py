"""Image reliance, the audit and suspect references, as a portal shows them."""

import csv
import io
import json
import zipfile

import pytest
from PIL import Image
from playwright.sync_api import expect

from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.items import Item, Split
from evaluator.media.images import store_image
from evaluator.scoring.readiness import check_metrics
from portal.exports.leaderboard_csv import board_csv
from portal.exports.predictions import predictions_file
from portal.exports.report import write_report
from portal.exports.tables import export
from portal.leaderboard.cache import LeaderboardCache
from tests.support.challenges import WITH_PUBLIC, small_challenge, with_metrics
from tests.support.pages import screenshot, signed_in_page
from tests.support.portals import CHAIR, leaderboard, release
from tests.support.servers import Served, medvqa, until

IMAGES, WRONG = 120, "public-7"


def truth(key):
    """For a control row it is the question's own, as one who knew the answers by heart would say."""
    return "yes" if int(key.rpartition("-")[2]) % 7 % 2 else "no"


def looking(key):
    return "unclear" if key.startswith("control") else truth(key)


def challenge_in(folder, *, repeats, task=""):
    challenge = small_challenge(folder, task=task)
    for shade, split in enumerate((Split.PUBLIC, Split.PRIVATE), start=1):
        items = []
        for n in range(IMAGES):
            key, image = f"{split}-{n}", Image.new("RGB", (8, 8), (100 * shade, n, 2 * n))
            inputs = {"question": "Is it <b>?" if repeats else f"Is it {key}?"}
            answer, media = "yes" if key == WRONG else truth(key), (store_image(image, challenge.media),)
            items.append(Item(key, key, split, inputs, (answer,), {"question_type": ("closed",)}, media))
        challenge.write_split(1, split, items)
    return challenge


def read(archive, name):
    return zipfile.ZipFile(io.BytesIO(archive)).read(name).decode()


@pytest.mark.parametrize("repeats", [True, False], ids=["repeated questions", "control rows"])
def test_reliance_is_on_the_board_and_of_private_rows_only_in_a_release(start_driver, tmp_path, repeats):
    driver = start_driver(challenge_in(tmp_path / "c", repeats=repeats, task=WITH_PUBLIC))
    portal = driver.portal
    driver.scored(driver.user("ada"), lambda key: looking(key) if "public" in key else "yes")
    driver.scored(driver.user("bob"), "no" if repeats else truth)

    def reliance(board):
        return {row.team: row.image_reliance for row in board.rows}

    def exported():
        rows = json.loads(read(export(portal, LeaderboardCache(portal), CHAIR), "image_reliance.json"))
        return {row["split"]: row["reliance"] for row in rows if row["team"] == "ada"}

    found = reliance(board := leaderboard(portal))
    assert found["ada"].interval[0] > 0.3 and found["bob"].interval[0] < 0 < found["bob"].interval[1]
    assert exported() == {"public": pytest.approx(found["ada"].value, abs=1e-4)}
    rows = csv.DictReader(io.StringIO(board_csv(board).decode("utf-8-sig")))
    assert {row["team"]: row["reliance_verdict"] for row in rows}["ada"] == "uses the image"
    assert b"control" not in predictions_file(portal, CHAIR, board.rows[0].run)
    assert "private" not in read(write_report(portal, LeaderboardCache(portal), CHAIR), "tables.md")

    driver.close()
    release(portal)
    assert (
        reliance(LeaderboardCache(portal).results(1).final.board)["ada"].value == exported()["private"] == 0
    )
    report = read(write_report(portal, LeaderboardCache(portal), CHAIR), "tables.md")
    for words in ("private split: image reliance", "can detect a gap", "commonest answer", "2603.03437"):
        assert words in report


def test_it_ranks_only_when_the_organizer_says_so(start_driver, tmp_path):
    challenge = with_metrics(challenge_in(tmp_path / "c", repeats=False), '"accuracy"', "image_reliance")
    driver = start_driver(challenge)
    driver.scored(driver.user("bob"), truth)
    driver.scored(driver.user("ada"), lambda key: "unclear" if key.endswith("9") else looking(key))
    ada, bob = (board := leaderboard(driver.portal)).rows
    assert (ada.team, ada.rank, bob.rank, board.rank_by) == ("ada", 1, 2, "image_reliance")
    assert ada.scores["accuracy"] < bob.scores["accuracy"]
    assert ada.intervals["image_reliance"] == ada.image_reliance.interval and "accuracy" in ada.intervals
    config = challenge.folder / "challenge.toml"
    config.write_text(config.read_text() + "control_rows = false\n")
    with pytest.raises(InputError, match="cannot measure"):
        check_metrics(challenge := Challenge(challenge.folder), challenge.config.task(1))


@pytest.mark.slow
def test_audit_and_score_say_it_as_json(tmp_path):
    challenge = challenge_in(tmp_path / "c", repeats=True)
    found = json.loads(medvqa("audit", challenge.folder, "--task", 1, "--gap", 0.05, "--json").stdout)
    assert (found["chance"], found["detectable_gap"]) == (0.5, pytest.approx(0.114, abs=0.001))
    assert (found["shortcuts"], found["splits"][-1]["cases_needed"]) == ([], {"0.05": 628})
    table = tmp_path / "rows.csv"
    table.write_text(
        "id,image,question,answer\n" + "".join(f"{n},{n}.png,Is it?,{n % 2}\n" for n in range(100))
    )
    done = medvqa(
        "score",
        "--competition",
        challenge.folder,
        "--task=1",
        "--references",
        table,
        "--predictions",
        table,
        "--json",
    )
    found = json.loads(done.stdout)["image_reliance"]
    assert found["interval"][0] < 0.5 < found["interval"][1]


@pytest.mark.slow
def test_a_suspect_reference_is_corrected_from_its_list(browser, hub, tmp_path):
    challenge = challenge_in(tmp_path / "c", repeats=True, task='accepts = ["file"]')
    env = hub.environment | {"MEDVQA_ORGANIZERS": "chair"}
    with Served(["serve", challenge.folder], tmp_path / "log", env=env) as server:
        for team, errors in (("ada", 40), ("bob", 19), ("eve", 1)):
            keys = [f"{split}-{n}" for split in ("public", "private") for n in range(IMAGES)]
            run = "".join(
                f"{key},{'no' if (n + 1) % errors == 0 else truth(key)}\n" for n, key in enumerate(keys)
            )
            server.client(team).post(
                "/api/v1/tasks/1/run-files?name=run.csv", content=f"id,answer\n{run}"
            ).raise_for_status()
        until(lambda: len(server.board()) == 3)
        assert server.board()[-1]["image_reliance"]["interval"][1] < 0.1

        page = signed_in_page(browser, server, "chair")
        expect(page.locator("table.board tr").filter(has_text="eve")).to_contain_text(
            "does not use the image"
        )
        screenshot(page, "reliance-board")
        for tab in ("Admin", "Test sets"):
            page.get_by_role("tab", name=tab, exact=True).click()
        expect(pane := page.locator("#admin-test-sets")).to_contain_text("can detect a gap", timeout=60_000)
        expect(first := pane.locator(".suspect").first).to_contain_text(WRONG, timeout=60_000)
        expect(first).to_contain_text("Is it <b>?")
        until(lambda: first.locator("img").evaluate("image => image.naturalWidth"))
        first.get_by_role("button", name="Preview this correction").click()
        expect(first.get_by_role("button", name="Apply")).to_be_enabled()
        screenshot(page, "suspects")
        before = server.board()[0]["scores"]["accuracy"]
        first.get_by_role("button", name="Apply").click()
        until(lambda: server.board()[0]["scores"]["accuracy"] > before)

        page.goto(f"{server.url}/entries/{server.board()[0]['submission']}")
        expect(page.get_by_role("row").filter(has_text="closed").last).to_contain_text("0.51")
        screenshot(page, "reliance-entry")
        page.close()
