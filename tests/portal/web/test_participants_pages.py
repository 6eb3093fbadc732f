"""My submissions, Submit, Team and Notices in a browser: on a phone, under a double click, on a slow link."""

import re

import pytest
from playwright.sync_api import expect

from evaluator.errors import Reason
from portal.accounts.registration import Contact, register
from portal.accounts.teams import answer_invitation, invite, own_team
from portal.notices.destinations import Kind, add_destination
from portal.submissions.history import own_submissions
from tests.support import crowds
from tests.support.forms import double_click, type_on_while_it_is_sent
from tests.support.pages import in_each_browser, inspect, signed_in_page
from tests.support.repos import script

PHONE = {"width": 390, "height": 720}
ROWS = "id,answer\n" + "".join(f"public-{image}-{number},yes\n" for image in range(60) for number in range(3))
DROP = """(zone, text) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], "dropped.csv"));
    const drop = new DragEvent("drop", { bubbles: true, cancelable: true });
    zone.dispatchEvent(Object.defineProperty(drop, "dataTransfer", { value: dataTransfer }));
}"""


@pytest.fixture
def served(tmp_path, monkeypatch):
    """With two other teams."""
    monkeypatch.setattr(crowds, "NAMES", ["One", "Two"])
    with crowds.crowd(tmp_path) as served:
        yield served


def team_up(served, host, guest):
    driver = served.driver
    invite(driver.portal, inviting := driver.user(host), guest)
    answer_invitation(driver.portal, driver.user(guest), inviting.team_id, accept=True)


def open_tab(browser, served, user, tab, **options):
    page = signed_in_page(browser, served, user, tab, **options)
    page.on("dialog", lambda dialog: dialog.accept())
    return page


def fits(page):
    """Neither the page nor a table in it scrolls sideways."""
    frames = page.locator("html, .wide:visible")
    return frames.evaluate_all("frames => frames.every((frame) => frame.scrollWidth <= frame.clientWidth)")


@in_each_browser
def test_my_submissions_is_a_table_that_sorts_opens_and_ticks_the_final(browser, served):
    driver = served.driver
    team_up(served, "ada", "bob")
    best, worst = served.score("ada", 1), served.score("bob", 0)
    failed = driver.submit(driver.user("ada"))
    driver.fail(Reason.CRASHED)
    page = open_tab(browser, served, "ada", "My submissions", timezone_id="Asia/Kolkata")
    numbers = page.locator("#mine tr:not([data-follows]) > td:first-child")
    expect(numbers).to_have_text([str(number) for number in (failed, worst, best)])
    best_row, worst_row = (page.locator(f"#mine-row-{number}") for number in (best, worst))
    expect(best_row).to_contain_text(re.compile(r"ada.*GMT\+5:30\s+1\.0000\s+1\s+as your best", re.DOTALL))
    expect(worst_row).to_contain_text(re.compile(r"bob.*0\.0000\s+\(3\)", re.DOTALL))

    page.locator("#mine").get_by_role("button", name="Rank").click()
    expect(card := page.locator(f"#mine-{worst}")).to_be_hidden()
    worst_row.locator("summary").click()
    double_click(page, tick := worst_row.get_by_role("checkbox"), f"Submission {worst} is your choice")
    expect(tick).to_have_attribute("aria-checked", "true")
    expect(best_row.get_by_role("checkbox")).to_have_attribute("aria-checked", "false")
    expect(numbers).to_have_text([str(number) for number in (best, worst, failed)])
    expect(card.get_by_role("link", name="Full log")).to_be_visible()

    page.set_viewport_size(PHONE)
    card.get_by_text("Describe the method").click()
    save = card.get_by_role("button", name="Save")
    type_on_while_it_is_sent(page, card.get_by_label("Method"), "A small model", save, "Saved")
    expect(card.locator("p.lines")).to_have_text("A small model")
    double_click(page, card.get_by_role("button", name="Withdraw"), "is withdrawn")
    double_click(page, card.get_by_role("button", name="Restore"), "is restored")
    queued = driver.submit(driver.user("bob"))
    page.locator(f"#mine-row-{queued} summary").click()
    inspect(page, "my-submissions")
    assert fits(page)
    double_click(page, page.get_by_role("button", name="Cancel"), "Cancelled")


@in_each_browser
def test_submit_takes_a_dropped_file_and_keeps_no_receipt_of_an_earlier_attempt(browser, served):
    driver = served.driver
    driver.hub.push("cat/model", script())
    page = open_tab(browser, served, "cat", "Submit", viewport=PHONE)
    receipt, toast = page.locator("#receipt"), page.locator("#toast")
    repo, submit = page.get_by_label("Repo", exact=True), page.get_by_role("button", name="Submit repo")
    type_on_while_it_is_sent(page, repo, "cat/none", submit, "does not exist", "#receipt")
    repo.fill("cat/model")
    expect(receipt).to_have_text("")
    double_click(page, submit, "Accepted as submission", "#receipt")
    driver.answer(driver.queue.lease("runner"))

    zone, send = page.locator("#submit .drop"), page.get_by_role("button", name="Submit run file")
    zone.evaluate(DROP, "id,answer\nnone,yes\n")
    double_click(page, send, "This did not use a run")
    zone.evaluate(DROP, ROWS)
    expect(toast).not_to_contain_text("This did not use a run")
    inspect(page, "submit-drop")
    double_click(page, send, "Accepted as submission")
    expect(receipt).to_have_text("")
    driver.scoring.score_waiting()
    assert [own.name for own in own_submissions(driver.portal, driver.user("cat"))] == [
        "dropped.csv",
        "cat/model",
    ]

    submit.click()
    expect(receipt).to_contain_text("is already submission")
    for tab in ("Team", "Submit"):
        page.get_by_role("tab", name=tab, exact=True).click()
    expect(receipt).to_have_text("")
    name, make = page.get_by_label("A name for a new key"), page.get_by_role("button", name="Make a key")
    type_on_while_it_is_sent(page, name, "laptop", make, "Copy your key")
    toast.get_by_role("button", name="Close").click()
    double_click(page, page.get_by_role("button", name="Revoke"), "is revoked")
    assert fits(page)


@in_each_browser
def test_the_forms_of_team_and_notices_act_once_and_keep_what_is_typed(browser, served):
    driver, portal = served.driver, served.driver.portal
    served.score("dan", 0.5)
    invite(portal, driver.user("dan"), "eve")
    add_destination(portal, driver.user("chair"), Kind.HOST, served.url)
    driver.edit("registration", {"mode": "open"})
    page = open_tab(browser, served, "eve", "Team", viewport=PHONE)

    def button(name):
        return page.get_by_role("button", name=name, exact=True)

    page.get_by_label("Country").fill("Norway")
    page.get_by_label("Email").fill("eve@example.org")
    type_on_while_it_is_sent(page, page.get_by_label("Institution"), "A clinic", button("Register"), "Saved")
    double_click(page, button("Join"), "You have joined")
    type_on_while_it_is_sent(page, page.get_by_label("Hub user name"), "gus", button("Invite"), "Invited")
    double_click(page, button("Withdraw"), "invitation is withdrawn")
    type_on_while_it_is_sent(page, page.get_by_label("Team name"), "Polyps", button("Rename"), "Renamed")
    paper = page.locator("#team form", has_text="Your paper")
    (link := paper.get_by_label("Link or DOI")).fill("10.1000/182")
    save = paper.get_by_role("button", name="Save")
    type_on_while_it_is_sent(page, paper.get_by_label("Title"), "On polyps", save, "Saved")
    expect(link).to_have_value("https://doi.org/10.1000/182")

    register(portal, driver.user("fay"), Contact(institution="A lab", country="Peru", email="f@example.org"))
    team_up(served, "eve", "fay")
    expect(button("Remove")).to_be_visible()
    inspect(page, "team-members")
    assert fits(page)
    double_click(page, button("Remove"), "fay is removed")
    double_click(page, button("Leave the team"), "You have left")
    assert own_team(portal, driver.user("dan")).members == ["dan"]

    page.get_by_role("tab", name="Notices").click()
    expect(page.locator("#notices")).to_contain_text("fay has accepted your team's invitation")
    inspect(page, "notices")
    double_click(page, button("Mark as read"), "Marked as read")
    type_on_while_it_is_sent(
        page, page.get_by_label("A webhook at"), f"{served.url}/eve", button("Save"), "Saved"
    )
    double_click(page, button("Remove"), "Removed")
