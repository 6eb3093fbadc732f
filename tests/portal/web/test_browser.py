import pytest
from playwright.sync_api import expect

from tests.support.pages import signed_in_page
from tests.support.repos import script
from tests.support.servers import Served

pytestmark = pytest.mark.slow
HOSTILE = '<img src=x onerror="window.pwned=1"> ${window.pwned=1} {{7*7}} **bold**'


def test_a_gated_repo_typed_into_the_form_ends_on_the_board(browser, sandboxed, challenge, hub, tmp_path):
    hub.push("ada/vqa", script(f"print({HOSTILE!r}); time.sleep(4)"), gated=True, granted=False)
    with Served(["serve", challenge.folder], tmp_path / "log", env=hub.environment) as server:
        page = signed_in_page(browser, server, "ada")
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
        expect(page.locator("#mine article")).to_contain_text("Accuracy 0.7500")
        page.get_by_role("tab", name="Leaderboard").click()
        expect(page.locator("#leaderboard .board tr").filter(has_text="ada")).to_contain_text("0.7500")
        assert page.evaluate("window.pwned") is None
        page.close()
