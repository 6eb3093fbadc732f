"""Browser pages on a served portal."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.needs import need

expect.set_options(timeout=60_000)
in_each_browser = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)
AXE = Path(sys.prefix, "node/node_modules/axe-core/axe.min.js")
_IS_PAINTED = """(isDark) => (document.body.matches(".plain") || document.body.matches(".dark") === isDark)
    && !document.getAnimations().some((one) => one instanceof CSSTransition)"""


def find_chromium():
    """The headless shell loads a page with half the work."""
    names = "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"
    return next(filter(None, map(shutil.which, names)), None)


def launch(playwright, name):
    if name == "chromium":
        need(program := find_chromium(), "Chromium is not installed")
        return playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
    need(program := shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox is not installed")
    # This channel drives Firefox as its makers build it.
    return playwright.firefox.launch(executable_path=program, channel="moz-firefox")


def signed_in_page(browser, server, user, tab=None, *, by_link=False, **options):
    page = browser.new_context(**options).new_page()
    if by_link:
        page.goto(server.url)
        page.get_by_role("link", name="Sign in with Hugging Face").click()
    else:
        page.goto(f"{server.url}/auth/login")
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
    size = page.viewport_size
    for device, width in (("phone", 390), ("desktop", 1280)):
        page.set_viewport_size({"width": width, "height": 720})
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            page.wait_for_timeout(400)
            page.screenshot(path=f"{folder}/{name}-{device}-{scheme}.png", full_page=True)
    page.set_viewport_size(size)


def serious_faults(page):
    """What axe-core finds on the page as it is, light and dark."""
    need(AXE.exists(), "axe-core is not installed: run make setup-tests")
    if not page.evaluate("'axe' in window"):
        page.add_script_tag(path=AXE)
    found = []
    # Colours are all that the scheme changes.
    for scheme, options in (("light", {}), ("dark", {"runOnly": ["color-contrast", "link-in-text-block"]})):
        page.emulate_media(color_scheme=scheme)
        page.wait_for_function(_IS_PAINTED, arg=scheme == "dark")
        result = page.evaluate("(options) => axe.run(options)", options | {"resultTypes": ["violations"]})
        found += [
            (scheme, one["id"], node["html"][:150], node["failureSummary"][:250])
            for one in result["violations"]
            for node in one["nodes"][:3]
            if one["impact"] in ("serious", "critical")
        ]
    page.emulate_media(color_scheme="light")
    return found


def inspect(page, name):
    if page.context.browser.browser_type.name == "firefox":
        # It cannot be switched between light and dark, and the markup is the same.
        return
    screenshot(page, name)
    faults = serious_faults(page)
    assert not faults, (name, faults)
