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
    """Set SCREENSHOTS to a folder to see what the tests see, on a desktop and a phone, light and dark."""
    if not (folder := os.environ.get("SCREENSHOTS")):
        return
    for device, width in (("phone", 390), ("desktop", 1280)):
        page.set_viewport_size({"width": width, "height": 720})
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            page.wait_for_timeout(400)
            page.screenshot(path=f"{folder}/{name}-{device}-{scheme}.png", full_page=True)
