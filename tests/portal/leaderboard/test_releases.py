"""A release shows, for good and everywhere, what was released."""

import csv
import html
import json
import re

import pytest

from evaluator.items import Split
from evaluator.media.images import store_image
from portal.accounts.teams import rename_team
from tests.support.challenges import WITH_PUBLIC, large_challenge, right_on, small_challenge
from tests.support.freezing import PHASES
from tests.support.images import TASK, add_image_task, enter_images, noise
from tests.support.portals import release
from tests.support.web import Site

pytestmark = pytest.mark.slow


def on_split(public, private, seed):
    return lambda key: right_on(public if key.startswith("public") else private, seed)(key)


@pytest.fixture
def driver(tmp_path, start_driver):
    """Bob leads the public board, and Ada the final one."""
    driver = start_driver(large_challenge(tmp_path / "large", questions=1, task=WITH_PUBLIC))
    driver.scored(driver.user("ada"), on_split(0.3, 0.9, 1))
    driver.scored(driver.user("bob"), on_split(0.9, 0.3, 2))
    return driver


def private_scores(export):
    rows = json.loads(export["scores.json"])
    return {(row["team"], row["metric"]): row["value"] for row in rows if row["split"] == "private"}


def test_the_plain_export_keeps_the_released_scores_after_a_correction(driver):
    (site := Site(driver.portal)).release()
    before = site.unzipped("export.zip")
    site.apply_rescoring(driver, key="private-0-0", references=["no"])
    after = site.unzipped("export.zip")
    assert (
        private_scores(after)
        == private_scores(before)
        != private_scores(site.unzipped("export.zip?sealed=true"))
    )
    assert after["cases.csv"] == before["cases.csv"]
    assert len(list(csv.DictReader(after["cases.csv"].splitlines()))) == 120


def test_entries_open_and_compare_with_the_figures_of_the_release(driver):
    (site := Site(driver.portal)).release()
    ada, bob = (row["scores"]["accuracy"] for row in site.get("tasks/1/releases").json()[0]["board"]["rows"])
    link = site.client().get("/board/1").text.split('href="/entries/')[1].partition('"')[0]
    assert f"{ada:.4f}" in site.client().get(f"/entries/{link}").text
    assert f"{ada - bob:+.4f}" in site.client().get(f"/entries/{link}&against=2").text
    final, public = (site.get(f"entries/1/against/2{query}").json() for query in ("?release=1", ""))
    assert public["interval"][1] < 0 < final["interval"][0]


def test_nothing_that_happens_later_changes_a_release_or_breaks_its_links(driver):
    def everything(site):
        pages = (
            "/entries/1?release=1&against=2",
            "/api/v1/tasks/1/leaderboard.csv?release=1",
            "/api/v1/tasks/1/releases",
        )
        export, report = (
            site.unzipped("export.zip"),
            site.unzipped("report.zip")["tables.md"].partition("## Task 1"),
        )
        return [
            *(site.client().get(page).raise_for_status().text for page in pages),
            export["final_results.csv"],
            export["cases.csv"],
            report[2],
        ]

    (site := Site(driver.portal)).release()
    released = everything(site)
    rename_team(driver.portal, driver.user("ada"), "Another name")
    site.post("submissions/1", is_withdrawn=True).raise_for_status()
    driver.scored(driver.user("late"))
    driver.portal.challenge.write_split(1, Split.PRIVATE, driver.portal.challenge.items(1, Split.PRIVATE)[9:])
    site = Site(driver.restart('"f1"', '"rouge1"', 'title = "Questions"', 'title = "New"\nquota.total = 3'))
    driver.apply()
    assert everything(site) == released
    assert "ada: submission 1" in site.client().get("/entries/1").text


def test_expert_ratings_are_in_the_release_its_report_and_its_export(tmp_path, start_driver):
    challenge = add_image_task(small_challenge(tmp_path / "small"), TASK + WITH_PUBLIC)
    real = tuple(store_image(noise(seed), challenge.media) for seed in (8, 9))
    private = [
        item._replace(
            key=f"p{n}",
            split=Split.PRIVATE,
            inputs={"prompt": f"Other {n}", "number": n},
            reference_media=real,
        )
        for n, item in enumerate(challenge.items(2, Split.PUBLIC))
    ]
    challenge.write_split(2, Split.PRIVATE, private)
    enter_images(driver := start_driver(challenge), driver.user("ada"), noise)
    (site := Site(driver.portal)).post(
        "tasks/2/reviews", reviewers="rita", images_a_team=2
    ).raise_for_status()
    for position in range(4):
        rating = {"realism": 4, "utility": 2, "judged_real": True}
        site.client("rita").post(f"/api/v1/reviews/1/images/{position}", json=rating).raise_for_status()
    site.post("reviews/1", on_board=True)
    site.release(task=2)
    site.post("reviews/1", on_board=False)
    assert "Realism (experts)" in site.client().get("/board/2").text
    assert "Realism (experts)" in site.unzipped("report.zip")["tables.md"]
    assert "expert_realism,4.0" in site.unzipped("export.zip")["final_results.csv"]


def test_a_release_waits_for_a_correction_to_be_applied_or_discarded(driver):
    site = Site(driver.portal)
    site.post("admin/tasks/1/rescoring", key="private-0-0", references=["no"]).raise_for_status()
    driver.scoring.score_waiting()
    refused = site.post(
        "admin/tasks/1/releases", seen=site.get("admin/tasks/1/preview", "chair").json()["digest"]
    )
    assert "Apply or discard" in refused.json()["detail"]
    site.post("admin/tasks/1/rescoring/discard").raise_for_status()
    site.release()


def test_reopening_after_the_release_is_asked_about_and_an_extension_can_be_taken_back(driver):
    driver.close()
    (site := Site(driver.portal)).release()
    later = "2030-02-01 12:00 UTC"
    for path, body in (
        ("admin/teams/1/deadline", {"phase": "main", "until": later}),
        ("admin/rules/phases", {"value": [{"name": "main", "closes": later}]}),
    ):
        asked = site.post(path, **body)
        assert (asked.status_code, asked.json()["reason"]) == (409, "released")
    assert "closed" in site.get("tasks/1/allowance", "ada").json()["obstacle"]
    site.post("admin/teams/1/deadline", phase="main", until=later, after_release=True).raise_for_status()
    assert site.get("tasks/1/allowance", "ada").json()["obstacle"] == ""
    site.post("admin/teams/1/deadline", phase="main", until=None).raise_for_status()
    assert "closed" in site.get("tasks/1/allowance", "ada").json()["obstacle"]


def test_a_team_that_a_later_release_leaves_out_leads_on_no_page(driver):
    (site := Site(driver.portal)).release()
    site.post("admin/teams/1/disqualification", reason="It knew the answers").raise_for_status()
    site.release(reason="One team is out")
    plain, earlier = (site.client().get(f"/entries/1{query}").text for query in ("", "?release=1"))
    assert "leads" not in plain and "release 2" in plain
    for page in (earlier, site.unzipped("archive.zip")["entry-1-release-1.html"]):
        assert "has been corrected by" in page


def test_after_a_release_the_plain_files_hold_it_and_every_file_says_which_board_it_is(driver):
    def leaders(query):
        board = site.get(f"tasks/1/leaderboard{query}").json()
        line = next(csv.DictReader(site.get(f"tasks/1/leaderboard.csv{query}").text.splitlines()))
        row = site.get(f"tasks/1/entries{query or '?'}&show=best").json()[0]
        return {
            (board["rows"][0]["team"], board["split"], board["release"]),
            (line["team"], line["split"], int(line["release"]) if line["release"] else None),
            (row["team"], row["split"], row["release"]),
        }

    site = Site(driver.portal)
    assert leaders("") == {("bob", "public", None)}
    site.release()
    assert leaders("") == leaders("?release=1") == {("ada", "private", 1)}
    assert leaders("?release=0") == leaders("?phase=main") == {("bob", "public", None)}
    assert site.client().get("/api/v1/tasks/1/leaderboard?release=2").status_code == 403
    assert "task-1-release-1.csv" in site.get("tasks/1/leaderboard.csv").headers["content-disposition"]
    assert {row["split"] for row in site.get("tasks/1/entries").json()} == {"public"}


def test_a_group_of_few_cases_is_on_no_public_page_or_file(tmp_path, start_driver):
    challenge = large_challenge(tmp_path / "groups", images=60, questions=2, task=WITH_PUBLIC)
    for split in (Split.PUBLIC, Split.PRIVATE):
        # Eighteen rows, but nine cases.
        items = [
            item._replace(groups={"question_type": ("CANARY-GROUP",)}) if at < 18 else item
            for at, item in enumerate(challenge.items(1, split))
        ]
        challenge.write_split(1, split, items)
    driver = start_driver(challenge)
    driver.scored(driver.user("ada"), right_on(0.7))

    def public_texts(site):
        pages = (
            "/board/1?section=groups",
            "/board/1?section=groups&release=0",
            "/entries/1",
            "/api/v1/tasks/1/entries",
        )
        files = site.unzipped("archive.zip") | site.unzipped("report.zip")
        releases = site.get("tasks/1/releases").text
        return "".join([*(site.client().get(page).text for page in pages), *files.values(), releases])

    (site := Site(driver.portal)).release()
    assert "type 0" in public_texts(site) and "CANARY-GROUP" not in public_texts(site)
    assert "CANARY-GROUP" in site.unzipped("export.zip")["scores.csv"]
    site = Site(driver.restart(WITH_PUBLIC, f"{WITH_PUBLIC}least_group = 9\n"))
    assert "CANARY-GROUP" in site.client().get("/board/1?section=groups&release=0").text


def test_with_two_phases_undo_finds_its_row_and_the_report_has_both_releases(tmp_path, start_driver):
    challenge = small_challenge(tmp_path / "phases", top=PHASES, task=WITH_PUBLIC)
    for split in (Split.PUBLIC, Split.PRIVATE):
        items = [
            item._replace(media=(store_image(noise((len(split), number)), challenge.media),))
            for number, item in enumerate(challenge.items(1, split))
        ]
        challenge.write_split(1, split, items, "later")
    driver = start_driver(challenge)
    driver.scored(driver.user("ada"))
    site = Site(driver.portal)
    for key in ("public-0", "public-1"):
        site.apply_rescoring(driver, key=key, references=["no"], phase="main")
    undo = re.search(r'data-body="([^"]*public-0[^"]*)"', site.client("chair").get("/panes/results").text)
    site.apply_rescoring(driver, **json.loads(html.unescape(undo[1])))
    driver.clock.advance(hours=1)
    driver.scored(driver.user("bob"))
    for phase in ("main", "later"):
        release(driver.portal, phase=phase)
    report = Site(driver.portal).unzipped("report.zip")["tables.md"]
    assert re.findall(r"this is release (\d)", report) == ["1", "2"]
    assert re.findall(r"corrected in this task: (\d)", report) == ["1", "1"]
