"""What a person does once happens once, and what they type or correct is kept."""

import csv
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support.challenges import large_challenge
from tests.support.forms import second_click
from tests.support.hub import StandInHub
from tests.support.pages import in_each_browser, inspect, signed_in_page
from tests.support.servers import Served, until
from tests.support.web import Site

IS_LOADED = "document.querySelector('.sheet img').naturalWidth"


def test_a_request_that_is_repeated_under_its_key_acts_once_and_is_answered_alike(portal, driver):
    driver.user("ada")
    site = Site(portal)
    chair = site.client("chair")

    def grant(key, client=chair):
        return client.post("/api/v1/admin/teams/1/runs", json={"task": 1}, headers={"Idempotency-Key": key})

    with chair, ThreadPoolExecutor(4) as pool:
        assert {reply.status_code for reply in pool.map(grant, ["one"] * 4)} == {200}
        assert (grant("one").status_code, grant("two").status_code) == (200, 200)
        keys = [chair.post("/api/v1/keys", json={}, headers={"Idempotency-Key": "one"}).json() for _ in "12"]
    assert site.get("admin/teams", "chair").json()[0]["extra_runs"] == {"1": 2}
    assert keys[0] == keys[1] and len(chair.get("/api/v1/keys").json()) == 1
    assert (
        site.client("ada").post("/api/v1/keys", json={}, headers={"Idempotency-Key": "one"}).json() != keys[0]
    )
    assert grant("one", site.client("ada")).status_code == 403


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A team has a scored run file, and its answers are under review."""
    folder = tmp_path_factory.mktemp("once")
    task = 'accepts = ["file"]\nreview_scales = ["correctness"]'
    challenge = large_challenge(folder / "challenge", images=12, questions=1, task=task)
    rows = "".join(f"{item.key},yes\n" for item in challenge.hidden_items(1))
    with StandInHub() as hub:
        env = hub.environment | {"MEDVQA_ORGANIZERS": "chair", "MEDVQA_WORKER": "false"}
        with Served(["serve", challenge.folder], folder / "log", env=env) as server:
            server.client("ada").post("/api/v1/tasks/1/run-files?name=a.csv", content=f"id,answer\n{rows}")
            until(server.board)
            names = (f"{name}-{kind}" for name in ("rita", "sam", "tom") for kind in ("chromium", "firefox"))
            review = {"reviewers": ", ".join(names), "images_a_team": 6}
            server.client("chair").post("/api/v1/tasks/1/reviews", json=review).raise_for_status()
            yield server


def ratings(server, reviewer):
    table = server.client("chair").get("/api/v1/reviews/1/ratings.csv").content.decode("utf-8-sig")
    return [row["correctness"] for row in csv.DictReader(table.splitlines()) if row["reviewer"] == reviewer]


def sheet(page, number):
    expect(page.locator(".sheet")).to_contain_text(f"Image {number} of")
    page.wait_for_function(IS_LOADED)
    return page.locator(".sheet")


def slow_double_click(page, button, between):
    """The page has moved on before the second click."""
    button.hover()
    box = button.bounding_box()
    button.click()
    between()
    second_click(page, box)


@in_each_browser
def test_a_double_click_does_not_answer_the_next_image(browser, server):
    rita = f"rita-{browser.browser_type.name}"
    page = signed_in_page(browser, server, rita, "Review")
    slow_double_click(page, sheet(page, 1).get_by_role("button", name="4"), lambda: sheet(page, 2))
    page.keyboard.press("2")
    sheet(page, 3)
    assert sorted(ratings(server, rita)) == ["2", "4"]


@in_each_browser
def test_a_correction_made_while_the_rating_is_on_its_way_is_stored(browser, server):
    sam = f"sam-{browser.browser_type.name}"
    page, held = signed_in_page(browser, server, sam, "Review"), []
    first = sheet(page, 1)
    page.route("**/images/0", lambda route: route.continue_() if held else held.append(route))
    for value in "43":
        first.get_by_role("button", name=value).click()
    until(lambda: page.wait_for_timeout(10) or held)
    held[0].continue_()
    sheet(page, 2)
    expect(page.locator("#review")).to_contain_text("Saved.")
    assert ratings(server, sam) == ["3"]


@in_each_browser
def test_a_failed_save_does_not_say_saved_and_can_be_given_again(browser, server):
    tom = f"tom-{browser.browser_type.name}"
    page = signed_in_page(browser, server, tom, "Review")
    sheet(page, 1).get_by_role("button", name="5").click()
    second = sheet(page, 2)
    expect(pane := page.locator("#review")).to_contain_text("Saved.")
    page.route("**/images/1", lambda route: route.abort())
    second.get_by_role("button", name="1").click()
    expect(pane).not_to_contain_text("Saved.", timeout=5000)
    expect(pane).to_contain_text("Not saved")
    inspect(page, "review-not-saved")
    page.unroute("**/images/1")
    page.keyboard.press("1")
    sheet(page, 3)
    expect(pane).to_contain_text("Saved.")
    assert sorted(ratings(server, tom)) == ["1", "5"]


def test_a_grant_is_made_once_after_a_double_click_and_after_a_lost_reply(browser, server):
    def granted():
        teams = server.client("chair").get("/api/v1/admin/teams").json()
        return next(team["extra_runs"] for team in teams if team["name"] == "ada")

    page = signed_in_page(browser, server, "chair", "Admin")
    page.get_by_role("tab", name="People").click()
    (team := page.locator("#admin-people details", has_text="ada")).locator("summary").click()
    grant, toast = team.get_by_role("button", name="Grant"), page.locator("#toast")
    slow_double_click(page, grant, lambda: expect(team).to_contain_text("in task 1"))
    page.wait_for_timeout(1500)
    assert granted() == {"1": 1}
    page.route("**/runs", lambda route: route.fetch() and route.abort(), times=1)
    for words in ("did not answer", "Granted"):
        grant.click()
        expect(toast).to_contain_text(words)
    assert granted() == {"1": 2}


def test_set_up_keeps_a_typed_page_through_a_reload_and_asks_for_its_title(browser, server):
    page = signed_in_page(browser, server, "chair", "Admin")
    page.get_by_role("tab", name="Set-up").click()
    page.get_by_label("Its text").fill("A long text.")
    page.get_by_label("The challenge's name").fill("Renamed")
    with page.expect_event("load", timeout=60_000):
        page.get_by_role("button", name="Rename").click()
    expect(page.get_by_label("Its text")).to_have_value("A long text.", timeout=20_000)
    page.get_by_role("button", name="Save the pages").click()
    expect(page.locator("#toast")).to_contain_text("needs a title")
    page.get_by_label("A further page's title").fill("The task")
    page.get_by_role("button", name="Save the pages").click()
    expect(page.get_by_label("Remove this page")).to_be_visible()
    inspect(page, "set-up-pages")
    assert "A long text." in server.client().get("/pages/1").text
    page.get_by_label("Remove this page").check()
    page.get_by_role("button", name="Save the pages").click()
    until(lambda: server.client().get("/pages/1").is_error)
