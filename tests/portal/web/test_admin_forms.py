"""Admin's forms in a browser."""

import tomllib

import pytest
from playwright.sync_api import expect

from tests.support.challenges import large_challenge
from tests.support.hub import StandInHub
from tests.support.pages import in_each_browser, inspect, signed_in_page
from tests.support.servers import Served, until

PHONE = {"width": 390, "height": 720}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("admin") / "challenge"


@pytest.fixture(scope="module")
def server(folder):
    """Two teams have a scored run file."""
    task = 'accepts = ["file", "repo"]\nreview_scales = ["correctness"]'
    challenge = large_challenge(folder, images=12, questions=1, task=task)
    rows = "".join(f"{item.key},no\n" for item in challenge.hidden_items(1))
    with StandInHub() as hub:
        env = hub.environment | {"MEDVQA_ORGANIZERS": "chair", "MEDVQA_WORKER": "false"}
        with Served(["serve", folder], folder.with_name("log"), env=env) as server:
            for user in ("ada", "bob"):
                server.client(user).post("/api/v1/tasks/1/run-files?name=a.csv", content=f"id,answer\n{rows}")
            until(lambda: len(server.board()) == 2)
            yield server


def admin_page(browser, server, part, **options):
    page = signed_in_page(browser, server, "chair", "Admin", **options)
    page.get_by_role("tab", name=part).click()
    return page


def set_rules(server, part, value):
    server.client("chair").post(f"/api/v1/admin/rules/{part}", json={"value": value}).raise_for_status()


@in_each_browser
def test_a_phase_is_renamed_and_a_second_added_with_picked_dates(browser, server, folder):
    def saved():
        return tomllib.loads((folder / "challenge.toml").read_text()).get("phases", [])

    page = admin_page(browser, server, "Rules")
    form = page.locator("form[hx-post$='rules/phases']")
    first, new = form.locator(".phase").first, form.locator("details")
    first.get_by_label("Name").fill("Validation")
    first.get_by_label("Closes").fill("2040-05-10T23:59")
    (zone := first.get_by_label("Time zone").last).focus()
    zone.select_option("Asia/Tokyo")
    new.get_by_text("Add a phase").click()
    new.get_by_label("name").fill("Test")
    new.get_by_label("Closes").fill("2040-06-01T12:00")
    new.get_by_label("Time zone").last.select_option(label="Anywhere on Earth")
    inspect(page, "admin-rules")
    form.get_by_role("button", name="Save").click()
    expect(form.locator(".phase")).to_have_count(3)
    validation, test = expected = saved()
    assert (validation["name"], validation["closes"]) == ("Validation", "2040-05-10 23:59 Asia/Tokyo")
    assert (test["opens"], test["closes"]) == ("2040-05-10 23:59 Asia/Tokyo", "2040-06-01 12:00 AoE")
    expect(first.get_by_label("Name")).to_have_value("Validation")
    expect(zone).to_have_value("Asia/Tokyo")

    with page.expect_response("**/rules/phases"):
        form.get_by_role("button", name="Save").click()
    assert saved() == expected
    set_rules(server, "phases", [{"name": "main", "earlier_names": ["Validation"]}])
    until(lambda: server.client().get("/api/v1/challenge").json()["config"]["phases"][0]["name"] == "main")
