"""A release shows, for good and everywhere, what was released."""

import csv
import json

import pytest

from evaluator.items import Split
from evaluator.media.images import store_image
from portal.accounts.teams import rename_team
from tests.support.challenges import WITH_PUBLIC, large_challenge, right_on, small_challenge
from tests.support.images import TASK, add_image_task, enter_images, noise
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
