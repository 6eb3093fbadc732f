import json

import pytest
from gradio_client import Client, handle_file
from playwright.sync_api import expect

from tests.support.pages import inspect, signed_in_page
from tests.support.repos import script
from tests.support.servers import Runner, Served

pytestmark = pytest.mark.slow
HOSTILE = '<img src=x onerror="window.pwned=1"> ${window.pwned=1} {{7*7}} **bold**'


def test_a_gated_repo_typed_into_the_form_ends_on_the_board(browser, sandboxed, challenge, hub, tmp_path):
    hub.push("ada/vqa", script(f"print({HOSTILE!r}); time.sleep(4)"), gated=True, granted=False)
    with Served(["serve", challenge.folder], tmp_path / "log", env=hub.environment) as server:
        page = signed_in_page(browser, server, "ada", by_link=True)
        expect(page.get_by_role("tab", name="Admin")).to_have_count(0)

        page.get_by_role("tab", name="Submit").click()
        form = page.locator("#submit")
        expect(form).to_contain_text("grant access to organizer-bot")
        form.get_by_label("Repo").fill("https://huggingface.co/ada/vqa")
        form.get_by_role("button", name="Submit repo").click()
        expect(page.locator("#receipt")).to_contain_text("`organizer-bot` has no access")

        hub.repos["ada/vqa"].granted = True
        hub.downloads_open.clear()
        form.get_by_role("button", name="Submit repo").click()
        expect(page.locator("#receipt")).to_contain_text("Accepted as submission 2")
        card = form.locator("article")
        expect(card).to_have_attribute("data-stage", "fetch")
        hub.downloads_open.set()
        expect(card).to_have_attribute("data-stage", "rehearse")
        expect(card.locator("pre")).to_contain_text(HOSTILE)
        expect(card).to_have_attribute("data-stage", "run")
        expect(card).to_have_attribute("data-state", "scored")

        page.get_by_role("tab", name="My submissions").click()
        expect(page.locator("#mine-row-2")).to_contain_text("0.7500")
        page.get_by_role("tab", name="Leaderboard").click()
        expect(page.locator("#leaderboard .board tr").filter(has_text="ada")).to_contain_text("0.7500")
        assert page.evaluate("window.pwned") is None
        page.close()


def test_a_draft_waits_for_the_runner_whose_key_an_organizer_makes(
    browser, sandboxed, challenge, hub, tmp_path
):
    hub.push("ada/vqa", script())
    settings = {"MEDVQA_WORKER": "false", "MEDVQA_ORGANIZERS": "chair", "MEDVQA_OLD_CLIENT": "true"}
    with Served(["serve", challenge.folder], tmp_path / "log", env=hub.environment | settings) as server:
        old = Client(server.url, verbose=False, analytics_enabled=False)
        for repo in ("eve/other", "ada/vqa"):
            (upload := tmp_path / "ada-_-_-1-_-_-task1.json").write_text(json.dumps({"repo_id": repo}))
            old.predict(file=handle_file(upload), api_name="/add_submission")
        ada = signed_in_page(browser, server, "ada", "Submit")
        form, drafts = ada.locator("#submit"), ada.locator("#submit form").filter(has_text="Draft for task 1")
        expect(form).to_contain_text("No runner is online")
        expect(drafts).to_have_count(2)
        inspect(ada, "drafts")
        drafts.filter(has_text="eve/other").get_by_role("button", name="Discard").click()
        expect(drafts).to_have_count(1)
        drafts.get_by_role("button", name="Confirm and submit").click()
        expect(form.locator("article")).to_have_attribute("data-state", "queued")

        chair = signed_in_page(browser, server, "chair", "Admin")
        chair.get_by_role("tab", name="Queue", exact=True).click()
        chair.get_by_label("A name for a new key").fill("the lab's server")
        chair.get_by_role("button", name="Make a runner's key").click()
        key = chair.get_by_role("textbox", name="Your key").input_value()
        inspect(chair, "runner-key")
        with Runner(server.url, key, tmp_path / "runner", env=hub.environment):
            expect(form.locator("article")).to_have_attribute("data-state", "scored")
            expect(form).not_to_contain_text("No runner is online")
            expect(chair.locator("#admin-queue .tag.good").last).to_have_text("online")

        chair.goto(f"{server.url}/api/v1/docs")
        expect(chair.locator("main")).to_contain_text("/api/v1/tasks/{task}/leaderboard")
        inspect(chair, "api")
        for page in (ada, chair):
            page.close()
