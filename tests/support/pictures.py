"""Makes the manual's pictures from the demo: python -m tests.support.pictures"""

import io
import re
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.support.pages import find_chromium
from tests.support.servers import Runner, Served, runner_key, until

PICTURES = Path(__file__).resolve().parents[2] / "docs/pictures"
WIDTH, MARGIN = 1280, 12
expect.set_options(timeout=120_000)


def visit(browser, server, role=None, *tabs):
    page = browser.new_context(viewport={"width": WIDTH, "height": 900}, color_scheme="light").new_page()
    page.set_default_timeout(120_000)
    page.goto(server.url)
    if role:
        page.get_by_role("link", name="Try it out").click()
        page.get_by_role("button", name=f"Sign in as {role}").click()
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    for tab in tabs:
        open_tab(page, tab)
    return page


def open_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def save(page, name, last, first=None):
    """The page's whole width, from the top of `first`, or else of the tabs, to the bottom of `last`."""
    expect(last).to_be_visible()
    page.mouse.move(0, 0)
    # Gradio fades a pane in.
    page.wait_for_timeout(2000)
    page.evaluate("scrollTo(0, 0)")
    top = max((first or page.get_by_role("tablist").first).bounding_box()["y"] - MARGIN, 0)
    box = last.bounding_box()
    clip = {"x": 0, "y": top, "width": WIDTH, "height": box["y"] + box["height"] + MARGIN - top}
    image = Image.open(io.BytesIO(page.screenshot(clip=clip, full_page=True))).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        PICTURES / f"{name}.png", optimize=True
    )
    print(f"Wrote {name}.png.", flush=True)


def take_all(browser, server, folder):
    until(lambda: len(server.board(1)) >= 3 and len(server.board(3)) >= 1, 900)
    page = visit(browser, server)
    expect(page.get_by_role("columnheader", name="Against 1st")).to_be_visible()
    save(page, "board", page.get_by_role("table").first, page.get_by_role("heading", level=1))

    page = visit(browser, server, "a participant", "Submit")
    page.get_by_role("textbox", name="Repo", exact=True).fill("try-out/reader")
    save(page, "submit", page.get_by_role("button", name="Make a key"))
    page.get_by_role("button", name="Submit repo").click()
    until(lambda: any(row["team"] == "try-out" for row in server.board()), 900)
    open_tab(page, "My submissions")
    page.locator("#mine .opens summary").first.click()
    expect(page.get_by_role("article").first).to_contain_text("Accuracy")
    save(page, "submission", page.locator("#own-submissions"))

    page = visit(browser, server, "an organizer", "Admin", "Set-up")
    save(page, "set-up", page.get_by_role("button", name="Upload", exact=True))
    open_tab(page, "Results")
    page.get_by_text("Preview release 1").first.click()
    save(page, "release", page.get_by_role("button", name="Release these results").first)

    organizer = server.client()
    organizer.post("/auth/try-out", data={"name": "organizer"})
    home = {"MEDVQA_HOME": str(folder / "runner"), "HF_TOKEN": "", "HF_TOKEN_PATH": str(folder / "none")}
    with Runner(server.url, runner_key(organizer), folder / "lab-runner", env=home):
        open_tab(page, "Queue")
        expect(page.get_by_text("lab-runner").first).to_be_visible()
        save(page, "queue", page.get_by_role("button", name=re.compile("Make a .*key")))

    review = {"reviewers": "reviewer", "images_a_team": 10}
    organizer.post("/api/v1/tasks/3/reviews", json=review).raise_for_status()
    page = visit(browser, server, "a reviewer", "Review")
    count = page.get_by_role("heading", name=re.compile("1 of"))
    save(page, "review", page.get_by_role("tabpanel").filter(has=count))


def main():
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        browser = playwright.chromium.launch(executable_path=find_chromium())
        with Served(["demo", "--data-dir", folder / "demo"], folder / "log") as server:
            take_all(browser, server, folder)


if __name__ == "__main__":
    main()
