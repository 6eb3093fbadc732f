import zipfile
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.challenges import large_challenge
from tests.support.pages import inspect, signed_in_page
from tests.support.repos import script
from tests.support.servers import Served

pytestmark = pytest.mark.slow
TEAM = "<img src=x onerror=pwned=1> **A** ${pwned=1}"


def model(share):
    return script(f"""
        import random
        random.seed({share})
        predictions = [one | {{"answer": "no"}} if random.random() >= {share} else one for one in predictions]
    """)


def show(page, *tabs):
    for tab in tabs:
        page.get_by_role("tab", name=tab, exact=True).click()


def press(scope, button, reply):
    scope.get_by_role("button", name=button, exact=True).click()
    expect(toast := scope.page.locator("#toast")).to_contain_text(reply)
    toast.get_by_role("button").click()


def card(page, title):
    return page.locator(".card:visible").filter(has=page.get_by_role("heading", name=title))


def register(page):
    form = card(page, "Registration")
    for label, text in (("Institution", "A university"), ("Country", "Norway"), ("Email", "a@example.org")):
        form.get_by_label(label).fill(text)
    form.get_by_label("I accept version 1").check()
    press(form, "Register", "Saved")
    expect(form).to_contain_text("waiting for the organizers")


def set_deadline(chair, text, reply):
    show(chair, "Admin", "Rules")
    picker = card(chair, "Phases").get_by_label("Closes").first
    # The test cannot wait for the end of a minute, so it names the second.
    picker.evaluate("(picker) => picker.step = 1")
    picker.fill(text.removesuffix(":00"))
    card(chair, "Phases").get_by_label("Time zone").nth(1).select_option("UTC")
    press(card(chair, "Phases"), "Save", reply)


def test_a_challenge_runs_from_registration_to_release(browser, sandboxed, hub, tmp_path):
    challenge = large_challenge(tmp_path / "challenge", task='labels = ["slice", "volume"]')
    for repo, share in (("ada/first", 0.9), ("ada/second", 0.8), ("eve/model", 0.77), ("lab/base", 0.5)):
        hub.push(repo, model(share))
    with Served(
        ["serve", challenge.folder], tmp_path / "log", env=hub.environment | {"MEDVQA_ORGANIZERS": "chair"}
    ) as server:
        chair = signed_in_page(browser, server, "chair")
        chair.on("dialog", lambda dialog: dialog.accept())
        set_deadline(chair, f"{datetime.now(UTC) + timedelta(days=3):%F}T23:59", "Saved")
        rules = card(chair, "Registration")
        rules.get_by_label("Who may enter").select_option("approval")
        rules.get_by_label("Agreement").fill("The data is for this challenge only.")
        press(rules, "Save", "Saved")
        card(chair, "About").get_by_label("Markdown").fill("About **polyps**.")
        press(card(chair, "About"), "Save", "Saved")
        card(chair, "Announcement").get_by_role("textbox").fill("The sample is out.")
        press(card(chair, "Announcement"), "Post", "Everyone sees it")
        inspect(chair, "admin-rules")

        ada, bob, eve = (signed_in_page(browser, server, name, "Team") for name in ("ada", "bob", "eve"))
        expect(ada.locator("#pane-banner")).to_contain_text("closes in")
        expect(ada.locator("#pane-banner")).to_contain_text("The sample is out.")
        for page in (ada, bob, eve):
            register(page)
        show(chair, "People")
        for name in ("ada", "bob", "eve"):
            press(chair.get_by_role("row").filter(has_text=name), "Approve", f"{name} is approved")
            expect(chair.get_by_role("row").filter(has_text=name)).to_contain_text("approved")
        ada.get_by_label("Team name").fill(TEAM)
        press(ada.locator("#team"), "Rename", "Renamed")
        ada.get_by_label("Hub user name").fill("bob")
        press(ada.locator("#team"), "Invite", "Invited")
        inspect(ada, "team")
        bob.on("dialog", lambda dialog: dialog.accept())
        press(bob.locator("#team"), "Join", "joined")

        for page, repo in ((ada, "ada/first"), (ada, "ada/second"), (eve, "eve/model")):
            show(page, "Submit")
            page.get_by_label("Repo", exact=True).fill(repo)
            page.get_by_role("button", name="Submit repo").click()
            expect(page.locator("#submit article[data-state=scored]")).to_contain_text(repo)
        expect(ada.locator("#submit")).to_contain_text("2 of 100")
        inspect(ada, "submit")
        show(bob, "My submissions")
        row = bob.locator("#mine tr").filter(has_text="ada/second")
        row.locator("summary").click()
        second = bob.locator("#mine article:visible")
        second.get_by_text("Describe the method").click()
        second.get_by_label("Method").fill("A smaller model")
        second.get_by_label("Label").select_option("volume")
        press(second, "Save", "Saved")
        row.get_by_role("checkbox").click()
        expect(row.get_by_role("checkbox")).to_have_attribute("aria-checked", "true")
        show(eve, "About")
        expect(eve.locator("#about strong")).to_have_text("polyps")
        inspect(eve, "about")

        show(eve, "Leaderboard")
        rows = eve.locator("#leaderboard table.board tbody tr")
        expect(rows).to_have_count(3)
        inspect(eve, "board")
        eve.locator("#board-show").select_option("all")
        expect(rows).to_have_count(4)
        eve.get_by_role("searchbox").press_sequentially("smaller")
        expect(rows).to_have_count(1)
        assert "search=smaller" in eve.url

        set_deadline(chair, f"{datetime.now(UTC):%FT%T}", "Saved")
        show(ada, "Submit")
        expect(ada.locator("#submit")).to_contain_text("Submissions closed")
        for pane, words in (("Submissions", "eve/model"), ("Queue", "online"), ("People", "2 submitted")):
            show(chair, pane)
            expect(chair.locator(f"#admin-{pane.lower()}")).to_contain_text(words)
            if pane == "People":
                chair.locator("summary").filter(has_text="eve").click()
                press(chair.locator("details[open]"), "Grant", "Granted")
                chair.locator("summary").filter(has_text="+1 in task 1").click()
            inspect(chair, f"admin-{pane.lower()}")
        show(chair, "Results")
        expect(card(chair, "Final ranking")).to_contain_text("Release these results")
        (table := tmp_path / "paper.csv").write_text("model;overall\nFrom a paper;61,5\n")
        (reported := card(chair, "Reported results")).get_by_label("Table").set_input_files(table)
        reported.get_by_label("In percent").check()
        press(reported, "Import", "1 results are on the board")
        card(chair, "Baselines").get_by_label("Baseline's name").first.fill("Coin")
        chair.get_by_label("Its repo").fill("lab/base")
        press(card(chair, "Baselines"), "Add the repo", "queued")
        expect(chair.locator("#admin-results")).to_contain_text("Coin")
        chair.get_by_label("Question's key").fill("private-0-0")
        chair.get_by_label("Its right references").fill("no")
        press(again := card(chair, "Score everything again"), "Show the changes", "Scoring again")
        expect(again).to_contain_text("Rank afterwards")
        inspect(chair, "admin-rescoring")
        press(again, "Apply", "The new scores hold")
        expect(chair.locator("#admin-results tr.baseline").first).to_contain_text("0.9944")
        chair.get_by_text("Preview release 1").click()
        inspect(chair, "admin-results")
        press(card(chair, "Final ranking"), "Release these results", "Release 1 is public")
        with chair.expect_download() as download:
            chair.get_by_role("link", name="Report for the paper").click()
        assert "this is release 1" in zipfile.ZipFile(download.value.path()).read("report.html").decode()
        show(chair, "Audit log")
        expect(chair.locator("#pane-audit-log")).to_contain_text("results released")
        inspect(chair, "admin-audit")

        eve.goto(server.url)
        expect(eve.locator("#leaderboard")).to_contain_text("Final results, release 1")
        expect(rows.filter(has_text=TEAM)).to_contain_text("volume")
        inspect(eve, "released")
        expect(second).to_contain_text("Final result: rank")
        inspect(bob, "mine")
        assert [page.evaluate("window.pwned") for page in (chair, ada, bob, eve)] == [None] * 4
        eve.goto(f"{server.url}/entries/2?against=4")
        expect(eve.locator("main")).to_contain_text("Submission 2 minus submission 4")
        inspect(eve, "entry")
        for page in (chair, ada, bob, eve):
            page.close()
