"""Set-up with no terminal and no manual."""

import re
from datetime import UTC, datetime, timedelta

import openpyxl
import pytest
from playwright.sync_api import expect

from evaluator.challenge.folder import Challenge
from evaluator.items import Split
from tests.portal.setting_up.jargon import jargon_in
from tests.portal.setting_up.test_in_browser import as_part, press, reopening, show
from tests.portal.setting_up.workbooks import clinicians_files
from tests.support.forms import double_click
from tests.support.pages import in_each_browser, inspect
from tests.support.servers import Served, until
from tests.support.sources import stand_in

pytestmark = pytest.mark.slow
TWO_PHASES = """
[[phases]]
name = "One"
closes = "2040-01-01 12:00 UTC"

[[phases]]
name = "Two"
opens = "2040-02-01 12:00 UTC"
"""
# Hands the test all that the page shows, each time that a message appears or changes.
_WATCH = """new MutationObserver(() => {
    for (const shown of document.querySelectorAll("#toast p, .mv .notice, #pane-set-up li, #pane-data"))
        if (shown.checkVisibility()) record(shown.innerText);
}).observe(document, { childList: true, subtree: true, characterData: true })"""


@pytest.fixture
def server(tmp_path):
    arguments = ["serve", tmp_path / "ours", "--rehearsal"]
    with Served(arguments, tmp_path / "log", env={"MEDVQA_WORKER": "false"}) as server:
        yield server
    assert "Traceback" not in server.log.read_text()


def watched(page, messages):
    page.expose_function("record", lambda text: messages.add(text))
    page.add_init_script(_WATCH)
    page.evaluate(_WATCH)
    return page


def choose(page, label, option):
    field = page.locator("#admin-set-up label").filter(has_text=re.compile(rf"^\s*{label}\s"))
    field.locator("select:visible").select_option(option)


def upload(page, *paths):
    page.get_by_label("A table with a row").set_input_files(paths)
    press(page, "Upload", "It has arrived")
    for path in paths:
        expect(page.get_by_text("Uploaded:")).to_contain_text(path.name)
    expect(page.locator("#pane-data")).not_to_contain_text("Unpacking")


def read_columns(page, workbook):
    choose(page, "The table with the answers", workbook.name)
    press(page, "Read its columns", "Confirm its columns")
    expect(page.locator("#pane-data")).to_contain_text(f"The columns of {workbook.name}")


@in_each_browser
def test_a_clinicians_workbook_becomes_two_phases_and_a_first_score_in_plain_words(browser, server, tmp_path):
    workbook, zips = clinicians_files(tmp_path, patients=20)
    later_workbook, later_zips = clinicians_files(tmp_path, patients=10, name="later", first=21)
    messages = set()
    chair = watched(as_part(browser, server, "an organizer"), messages)
    show(chair, "Admin")
    expect(pane := chair.locator("#admin-set-up")).to_contain_text("Say what the challenge is about")

    pane.get_by_text("Task 1: Visual").click()
    task = pane.locator("form.task:visible")
    expect(task.get_by_text("Dice:", exact=True)).to_be_hidden()
    task.get_by_label("Kind").select_option("explained")
    task.get_by_role("checkbox", name="Dice").check()
    task.get_by_label("Kind").select_option("answers")
    task.get_by_label("Teams submit").select_option("file")
    press(chair, "Save task 1", "Dice compares marked regions")
    task.get_by_role("checkbox", name="Dice").click()
    task.get_by_role("checkbox", name="Sensitivity").check()
    task.get_by_role("radio", name="F1 ranks", exact=True).check()
    inspect(chair, "set-up-metrics")
    reopening(chair, "Save task 1")

    # The images of one side are forgotten at first.
    upload(chair, workbook, zips[0])
    read_columns(chair, workbook)
    press(chair, "Import and look", "Importing")
    expect(pane).to_contain_text("20 images cannot be read")
    inspect(chair, "set-up-problem")
    upload(chair, zips[1])
    press(chair, "Import and look", "Importing")
    expect(pane).to_contain_text("sample: 4 rows, 1 case; public: 40 rows, 10 cases")
    inspect(chair, "set-up-staged")
    reopening(chair, "Apply the import")
    sample = Challenge(tmp_path / "ours").items(1, Split.SAMPLE)

    show(chair, "Rules")
    phases = chair.locator("form[hx-post$='rules/phases']")
    phases.get_by_label("Name", exact=True).fill("Development")
    phases.get_by_text("Add a phase").click()
    phases.get_by_label("The new phase's name").fill("Final")
    for field, days in zip(phases.get_by_label("Closes", exact=True).all(), (30, 60), strict=True):
        field.fill(f"{datetime.now(UTC) + timedelta(days=days):%F}T23:59")
    phases.get_by_role("button", name="Save").click()
    expect(phases.get_by_label("Name", exact=True).nth(1)).to_have_value("Final")

    show(chair, "Set-up")
    upload(chair, later_workbook, *later_zips)
    read_columns(chair, later_workbook)
    choose(chair, "For the phase", "Final")
    press(chair, "Import and look", "Importing")
    expect(pane).to_contain_text("The sample serves all phases, and stays as it is.")
    reopening(chair, "Apply the import")

    challenge = Challenge(tmp_path / "ours")
    assert challenge.items(1, Split.SAMPLE) == sample
    assert [len(challenge.hidden_items(1, phase)) for phase in ("Development", "Final")] == [76, 40]
    assert (challenge.config.task(1).rank_by, challenge.config.task(1).metrics[-1]) == ("f1", "sensitivity")

    # A team that knows every answer, as the workbook shows it.
    run, image = ["image,question,answer"], None
    for _, own_image, question, answer in list(openpyxl.load_workbook(workbook)["Cases"].values)[2:]:
        image = own_image or image
        if image not in {item.image_key for item in sample}:
            run.append(f"{image},{question},{answer}")
    (tmp_path / "run.csv").write_text("\n".join(run))
    team = watched(as_part(browser, server, "a participant"), messages)
    show(team, "Submit")
    team.locator("#submit [type=file]").set_input_files(tmp_path / "run.csv")
    press(team, "Submit run file", "Accepted")
    assert until(server.board)[0]["scores"]["f1"] == 1
    show(team, "Leaderboard")
    expect(team.locator("#leaderboard")).to_contain_text("1.000")

    assert any("Upload those images" in message for message in messages)
    assert [message for message in messages if jargon_in(message)] == []
    for page in (chair, team):
        page.close()


@in_each_browser
def test_set_ups_forms_act_once_on_a_double_click_and_keep_what_is_typed_on_a_slow_link(
    browser, server, tmp_path
):
    workbook, zips = clinicians_files(tmp_path, patients=6)
    page, sent, held = as_part(browser, server, "an organizer"), [], []
    show(page, "Admin")
    pane = page.locator("#admin-set-up")

    def button(name):
        return page.get_by_role("button", name=name, exact=True)

    def hold(route):
        # Uploads come in parts, of which the first only asks how much has arrived.
        if route.request.method != "POST" or route.request.url.count("/files?"):
            return route.continue_()
        sent.append(route.request.url.partition("set-up/")[2].partition("?")[0])
        return held.append(route)

    def press_twice(name, meanwhile=lambda: None):
        """A double click, and an impatient third one while the request is on its way."""
        button(name).dblclick()
        until(lambda: page.wait_for_timeout(10) or held)
        button(name).click()
        meanwhile()
        with page.expect_response("**/panes/data"):
            page.evaluate("htmx.trigger(document.body, 'saved')")
        held.pop().continue_()

    def reopen(name, meanwhile=lambda: None):
        with page.expect_event("load", timeout=60_000):
            press_twice(name, meanwhile)

    page.route("**/api/v1/admin/set-up/**", hold)
    pane.get_by_text("Or start from a known challenge").click()
    choose(page, "A known challenge", "custom")
    reopen("Start from this preset")
    (name := page.get_by_label("The challenge's name")).fill("Polyps")
    reopen("Rename", lambda: name.fill("Polyps 2030"))
    expect(name).to_have_value("Polyps 2030")
    stand_in(tmp_path / "logo.png")
    page.get_by_label("A picture for the pages").set_input_files(tmp_path / "logo.png")
    double_click(page, button("Add the picture"), "logo.png")
    double_click(page, button("Remove"), "Done")
    page.get_by_label("A further page's title").fill("The task")
    page.get_by_label("Its text").fill("Sent.")
    press_twice("Save the pages", lambda: page.get_by_label("Its text").fill("Sent. And more."))
    expect(page.get_by_label("Remove this page")).to_be_visible()
    expect(page.get_by_label("Its text").first).to_have_value("Sent. And more.")

    page.get_by_label("A table with a row").set_input_files([workbook, *zips])
    button("Upload").dblclick()
    expect(pane).to_contain_text("Uploaded: study left.zip, study right.zip, study.xlsx")
    expect(pane).not_to_contain_text("Unpacking")
    press_twice("Read its columns")
    press_twice("Import and look")
    double_click(page, button("Discard"), "Discarded")
    # Within a second, the same request counts as a repeat.
    page.wait_for_timeout(1000)
    press_twice("Import and look")
    pane.get_by_text("A further task").click()
    task = pane.locator("form.task:visible")
    task.get_by_label("Title").fill("Second")
    task.get_by_role("checkbox", name="Sensitivity").check()
    task.get_by_role("radio", name="Sensitivity ranks").check()
    reopen("Apply the import")
    expect(task.get_by_role("radio", name="Sensitivity ranks")).to_be_checked()
    reopen("Add task 2", lambda: task.get_by_label("Title").fill("Second, retitled"))
    expect(task.get_by_label("Title")).to_have_value("Second, retitled")
    expect(page.get_by_label("Its text").first).to_have_value("Sent. And more.")

    config = Challenge(tmp_path / "ours").config
    assert [own.text for own in config.pages] == ["Sent."]
    assert [(own.title, own.rank_by) for own in config.tasks[1:]] == [("Second", "sensitivity")]

    reopen("Remove task 2")
    double_click(page, button("Remove the uploads"), "Done")
    pane.get_by_text("The challenge file, for settings").click()
    text = pane.locator("textarea.code")
    text.fill(text.input_value() + TWO_PHASES)
    reopen("Save the file")
    double_click(page, button("Skip to when One closes"), "It is now 1 Jan 2040")
    expect(button("Skip to when Two opens")).to_be_visible()
    assert sent == [
        *("preset", "name", "pages", "columns", "import", "import", "import/apply"),
        *("task", "task/remove", "challenge.toml"),
    ]
    config = Challenge(tmp_path / "ours").config
    assert (config.name, len(config.tasks), len(config.phases)) == ("Polyps", 1, 2)
    page.close()
