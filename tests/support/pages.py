"""Browser pages on a served portal."""

import os

from playwright.sync_api import expect

expect.set_options(timeout=60_000)


def signed_in_page(browser, server, user, tab=None, **options):
    page = browser.new_context(**options).new_page()
    page.goto(server.url)
    page.get_by_role("link", name="Sign in with Hugging Face").click()
    page.get_by_label("User").fill(user)
    page.get_by_role("button", name="Authorize").click()
    expect(page.get_by_text("Signed in as")).to_contain_text(user)
    if tab:
        page.get_by_role("tab", name=tab, exact=True).click()
    return page


def screenshot(page, name):
    """Set SCREENSHOTS to a folder to see what the tests see."""
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)
