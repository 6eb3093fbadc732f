"""Each address that the pages write leads back to what was shown."""

import pytest
from playwright.sync_api import expect

from tests.support.crowds import crowd
from tests.support.pages import signed_in_page


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with crowd(tmp_path_factory.mktemp("crowd")) as served:
        yield served


def tab(page, name):
    return page.get_by_role("tab", name=name, exact=True)


def test_each_tab_survives_a_reload_and_back_leads_to_the_one_before(browser, served):
    page = signed_in_page(browser, served, "chair")
    names = ["Submit", "My submissions", "Team", "Notices", "About", "Admin"]
    names += [
        "Queue",
        "People",
        "Rules",
        "Results",
        "Test sets",
        "Reviews",
        "Set-up",
        "Audit log",
        "Submissions",
    ]
    for name in names:
        tab(page, name).click()
        page.reload()
        expect(tab(page, name)).to_have_attribute("aria-selected", "true")
    page.go_back()
    expect(tab(page, "Audit log")).to_have_attribute("aria-selected", "true")
    tab(page, "Leaderboard").click()
    page.reload()
    expect(page.locator("#ranking")).to_be_visible()


def test_a_tab_that_needs_a_sign_in_says_so_and_opens_after_it(browser, served):
    page = browser.new_context().new_page()
    page.goto(f"{served.url}/?tab=admin&part=people")
    expect(page.get_by_text("no tab that you can open")).to_contain_text("sign in")
    page.get_by_role("link", name="Sign in with Hugging Face").click()
    page.get_by_label("User").fill("chair")
    page.get_by_role("button", name="Authorize").click()
    expect(tab(page, "People")).to_have_attribute("aria-selected", "true")
