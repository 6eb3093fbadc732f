"""From nothing to an archive, with one shell command."""

import io
import re
import zipfile
from datetime import UTC, datetime, timedelta

import numpy as np
import openpyxl
import pytest
from PIL import Image
from playwright.sync_api import expect

from evaluator.challenge.folder import Challenge
from tests.support.pages import inspect
from tests.support.servers import Served, until

pytestmark = pytest.mark.slow
HOSTILE = "<img src=x onerror=pwned=1>"


def write_files(folder):
    random, book = np.random.default_rng(0), openpyxl.Workbook()
    book.active.append(["Scan", "Question", "Truth", "Patient"])
    with zipfile.ZipFile(folder / "scans.zip", "w") as archive:
        for number in range(60):
            Image.fromarray(random.integers(0, 255, (24, 24), np.uint8)).save(buffer := io.BytesIO(), "PNG")
            archive.writestr(f"scans/{number}.png", buffer.getvalue())
            book.active.append(
                [f"{number}.png", "Is there a polyp?", str(random.choice(["yes", "no"])), number // 2]
            )
    book.save(folder / "rows.xlsx")
    (folder / "our logo.png").write_bytes(buffer.getvalue())


def press(page, button, reply=None):
    page.get_by_role("button", name=button, exact=True).click()
    if reply:
        expect(toast := page.locator("#toast")).to_contain_text(reply)
        toast.get_by_role("button").click()


def reopening(page, button):
    with page.expect_event("load", timeout=60_000):
        press(page, button)
    expect(page.get_by_role("heading", name="Before the launch")).to_be_visible()


def show(page, *tabs):
    for tab in tabs:
        page.get_by_role("tab", name=tab, exact=True).click()


def as_part(browser, server, part):
    page = browser.new_context(viewport={"width": 1400, "height": 900}).new_page()
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{server.url}/auth/try-out")
    press(page, f"Sign in as {part}")
    expect(page.get_by_text("Signed in as")).to_be_visible()
    return page


def test_an_empty_folder_and_a_spreadsheet_become_a_released_ranking_and_its_archive(
    browser, sandboxed, tmp_path
):
    write_files(tmp_path)
    with Served(["serve", folder := tmp_path / "ours", "--rehearsal"], tmp_path / "log") as server:
        chair = as_part(browser, server, "an organizer")
        show(chair, "Admin")
        expect(pane := chair.locator("#admin-set-up")).to_contain_text("Task 1 has no questions yet")
        chair.get_by_label("The challenge's name").fill(f"Polyps {HOSTILE}")
        reopening(chair, "Rename")
        pane.get_by_text("A further task").click()
        pane.locator("details[open]").get_by_label("Title").fill("Unwanted")
        reopening(chair, "Add task 2")
        pane.get_by_text("Task 2: Unwanted").click()
        inspect(chair, "set-up-task")
        reopening(chair, "Remove task 2")
        expect(pane).not_to_contain_text("Unwanted")
        chair.get_by_label("A table with a row").set_input_files(
            [tmp_path / "scans.zip", tmp_path / "rows.xlsx"]
        )
        press(chair, "Upload", "It has arrived")
        expect(pane).to_contain_text("Uploaded: rows.xlsx, scans.zip")
        press(chair, "Read its columns", "Confirm its columns")
        press(chair, "Import and look", "Importing")
        expect(pane).to_contain_text("has no column for answer")
        for label, column in (("Image", "scan"), ("Right answer", "truth")):
            pane.locator("label").filter(has_text=re.compile(rf"^\s*{label}\s")).locator(
                "select"
            ).select_option(column)
        inspect(chair, "set-up-columns")
        press(chair, "Import and look", "Importing")
        expect(pane.locator("pre").first).to_contain_text('"file_name": "images/img000000.png"')
        inspect(chair, "set-up-rows")
        assert not Challenge(folder).stored()
        reopening(chair, "Apply the import")

        chair.get_by_label("A picture for the pages").set_input_files(tmp_path / "our logo.png")
        press(chair, "Add the picture", "our-logo.png")
        chair.get_by_label("A further page's title").fill("The task")
        chair.get_by_label("Its text").fill(
            f"Find **polyps**. ![Our logo](our-logo.png) {HOSTILE} [x](javascript:1)"
        )
        press(chair, "Save the pages", "Everyone finds them")
        show(chair, "Rules")
        phases = chair.locator("form[hx-post$='rules/phases']")
        phases.get_by_label("Closes").first.fill(f"{datetime.now(UTC) + timedelta(days=30):%F}T23:59")
        phases.get_by_role("button", name="Save").click()
        expect(chair.locator("#toast")).to_contain_text("Saved.")

        team = as_part(browser, server, "a participant")
        show(team, "Submit")
        expect(team.locator("#submit")).to_contain_text("try-out/starter-1")
        team.get_by_label("Repo", exact=True).fill("try-out/starter-1")
        press(team, "Submit repo")
        expect(team.locator("#submit article[data-state=scored]")).to_be_visible()
        show(team, "Team")
        team.get_by_label("Authors").fill(f"The authors {HOSTILE}")
        press(team, "Save", "Saved")
        show(team, "Notices")
        expect(team.locator("#notices")).to_contain_text("has been scored")
        inspect(team, "notices")
        show(team, "About")
        expect(team.locator("#about")).to_contain_text("the sample split of task 1")
        inspect(team, "how-to-take-part")

        press(chair, "Skip to when main closes", "It is now")
        show(chair, "Results")
        chair.get_by_text("Preview release 1").click()
        # It stays open, and goes on updating, while the final run ends.
        press(chair, "Release these results", "Release 1 is public")
        with chair.expect_download() as download:
            chair.get_by_role("link", name="Archive as static pages").click()
        zipfile.ZipFile(download.value.path()).extractall(tmp_path / "archive")
        toml = chair.request.get(f"{server.url}/api/v1/admin/set-up/challenge.toml").text()
    assert "Traceback" not in server.log.read_text()
    assert Challenge(folder).config.phases[0].closes and toml == (folder / "challenge.toml").read_text()
    assert Challenge(folder).ready_tasks and not (folder / "state").exists()

    chair.goto((tmp_path / "archive/index.html").as_uri())
    chair.get_by_role("link", name="The task").click()
    until(lambda: chair.get_by_alt_text("Our logo").evaluate("image => image.naturalWidth"))
    expect(chair.locator("main")).to_contain_text(f"{HOSTILE} [x](javascript:1)")
    chair.go_back()
    chair.get_by_role("link", name="Final results, release 1").click()
    expect(chair.locator("main")).to_contain_text(f"The authors {HOSTILE}")
    expect(chair.locator("main")).to_contain_text(re.compile(r"the score rests on \d+ cases"))
    inspect(chair, "archive")
    chair.get_by_role("row").filter(has_text="try-out").get_by_role("link").first.click()
    expect(chair.locator("h1")).to_contain_text("try-out: submission")
    for path in tmp_path.glob("archive/*.html"):
        assert HOSTILE not in (text := path.read_text()) and not re.search(r'(href|src|action)="/', text)
    for page in (chair, team):
        page.close()
