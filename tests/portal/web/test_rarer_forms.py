"""The forms that appear only in some state of a challenge, under a double click and on a slow link."""

import re
import threading
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from evaluator.challenge.folder import Challenge
from evaluator.errors import Reason
from evaluator.items import Split
from evaluator.running.job import Stage
from portal.accounts.audit import audit_log
from portal.accounts.papers import Paper, describe_paper
from portal.leaderboard.final_runs import queue_final_runs
from portal.notices.destinations import Kind, add_destination
from portal.notices.events import note_events
from portal.notices.sending import send_due
from portal.reviews.rating import rate
from portal.reviews.rounds import start_review
from portal.submissions.history import own_submissions
from portal.submissions.intake import submit_repo
from portal.submissions.late_checks import check_waiting
from portal.submissions.medvqa015 import add_draft
from portal.submissions.team_decisions import extend_deadline
from tests.support.challenges import large_challenge
from tests.support.crowds import served_here
from tests.support.endpoints import StandInEndpoint
from tests.support.forms import double_click, type_on_while_it_is_sent
from tests.support.images import add_image_task
from tests.support.pages import in_each_browser, inspect, signed_in_page
from tests.support.portals import CHAIR
from tests.support.receivers import Mail, receiving
from tests.support.repos import script

# The clock stands at noon.
TWO_PHASES = [{"name": "main", "closes": "2030-01-01 13:00 UTC"}, {"name": "next"}]


@pytest.fixture
def served(tmp_path, clock):
    task = 'accepts = ["repo", "model", "file"]\nreview_scales = ["correctness"]'
    challenge = large_challenge(tmp_path / "challenge", images=12, questions=1, task=task)
    with served_here(add_image_task(challenge), tmp_path, old_client=True) as served:
        served.driver.portal.now = clock
        yield served


def visit(browser, served, user, *tabs, **options):
    page = signed_in_page(browser, served, user, **options)
    page.on("dialog", lambda dialog: dialog.accept())
    show(page, *tabs)
    return page


def show(page, *tabs):
    for tab in tabs:
        page.get_by_role("tab", name=tab, exact=True).click()


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def logged(portal):
    return [line.action for line in reversed(audit_log(portal, CHAIR)) if not line.action.endswith(" read")]


@in_each_browser
def test_admins_forms_from_a_held_commit_to_the_release(browser, served, clock):
    driver, portal, hub = served.driver, served.driver.portal, served.driver.hub
    driver.edit("phases", TWO_PHASES)
    own_rows = [item._replace(key=f"next-{item.key}") for item in portal.challenge.items(1, Split.PUBLIC)]
    portal.challenge.write_split(1, Split.PUBLIC, own_rows[:6], phase="next")
    served.score("ada", 1)
    describe_paper(portal, driver.user("ada"), Paper(title="On polyps"))
    review = start_review(portal, driver.user("chair"), task=1, reviewers="rita", images_a_team=2)
    rate(portal, driver.user("rita"), review, 0, {"correctness": 4})
    for repo in ("bob/model", "chair/baseline"):
        hub.push(repo, script())
    hub.outage = 503
    submit_repo(portal, driver.user("bob"), task=1, repo="bob/model")
    hub.outage = None
    clock.advance(hours=2)
    check_waiting(portal)
    earlier = logged(portal)

    page = visit(browser, served, "chair", "Admin", "Queue")
    expect(page.locator("#pane-queue")).to_contain_text("accept or cancel each")
    inspect(page, "admin-queue")
    show(page, "Submissions")
    ada, bob = (page.locator(f"#admin-submission-{number}") for number in (1, 2))
    double_click(page, button(bob, "Accept"), "It is queued")
    double_click(page, button(bob, "Cancel"), "Cancelled")
    double_click(page, button(ada, "Refund"), "Refunded")
    double_click(page, button(ada, "Rerun"), "runs again")
    driver.answer(driver.queue.lease("runner"))
    show(page, "People")
    page.locator(f"#team-{driver.user('ada').team_id} summary").click()
    double_click(page, button(page, "Remove the paper"), "Done")
    show(page, "Images and reviews")
    double_click(page, button(page, "Show on the board"), "Done")
    inspect(page, "admin-reviews")
    double_click(page, button(page, "Take off the board"), "Done")

    show(page, "Results")
    page.get_by_label("Baseline's name").first.fill("A guess")
    repo = page.get_by_label("Its repo")
    type_on_while_it_is_sent(page, repo, "chair/baseline", button(page, "Add the repo"), "is queued")
    numbers = page.get_by_label("Run these submissions")
    type_on_while_it_is_sent(page, numbers, "1", button(page, "Run them"), "next")
    driver.run_waiting()
    closed = [TWO_PHASES[0], {"name": "next", "closes": f"{clock():%F %T} UTC"}]
    driver.edit("phases", closed)
    queue_final_runs(portal)
    driver.fail(Reason.CRASHED, Stage.RUN)
    driver.run_waiting()
    served.site.leaderboards.refresh()
    double_click(page, button(page, "Rerun their final submissions"), "1 final submissions are queued")
    driver.run_waiting()
    served.site.leaderboards.refresh()
    expect(button(page, "Rerun their final submissions")).to_have_count(0)
    page.get_by_text("Preview release 1").click()
    inspect(page, "admin-results")
    double_click(page, button(page, "Release these results"), "Release 1 is public")
    assert logged(portal) == [
        *earlier,
        *("commit accepted", "run cancelled", "runs refunded", "rerun", "paper removed"),
        *("review changed", "review changed", "baseline added", "submissions carried over"),
        *("phases edited", "final submissions rerun", "results released"),
    ]


@in_each_browser
def test_submissions_that_saw_other_rows_are_run_again_once(browser, challenge, start_driver):
    driver = start_driver(challenge)
    driver.scored(driver.user("ada"))
    driver.stop()
    rows = [item._replace(inputs={"question": "Another?"}) for item in challenge.items(1, Split.PUBLIC)]
    challenge.write_split(1, Split.PUBLIC, rows)
    with served_here(Challenge(challenge.folder), challenge.folder) as served:
        served.driver.scoring.score_waiting()
        page = visit(browser, served, "chair", "Admin", "Results")
        double_click(page, button(page, "Run them again, free of quota"), "1 submissions are queued")
        (submission,) = own_submissions(served.driver.portal, served.driver.user("ada"))
        assert [run.state for run in submission.runs] == ["scored", "queued"]


@in_each_browser
def test_an_endpoint_is_entered_once_and_its_budget_is_raised(browser, served):
    page = visit(browser, served, "chair", "Admin", "Results")
    page.get_by_text("Add an endpoint").click()
    with StandInEndpoint() as endpoint:
        page.get_by_label("Address", exact=True).fill(endpoint.url)
        page.get_by_label("The model's name there").fill("vlm")
        page.get_by_label("Send it the public split").check()
        name, try_it = page.get_by_label("Name on the board"), button(page, "Try it, and show the cost")
        type_on_while_it_is_sent(page, name, "VLM", try_it, "It is queued", requests=2)
    budget = page.locator("form[hx-post$=budget]")
    type_on_while_it_is_sent(page, budget.get_by_label("Budget"), "5", button(budget, "Save"), "Saved")
    assert logged(served.driver.portal) == ["baseline added", "rows sent to an endpoint", "budget set"]


@in_each_browser
def test_a_teams_drafts_phase_and_mail_code(browser, served, clock):
    driver, portal = served.driver, served.driver.portal
    driver.edit("phases", TWO_PHASES)
    ada = driver.user("ada")
    extend_deadline(portal, CHAIR, ada.team_id, phase="main", until=clock() + timedelta(days=1))
    clock.advance(hours=2)
    for repo in ("ada/mine", "ada/not-mine"):
        driver.hub.push(repo, script())
        add_draft(portal, file_name="ada-_-_-1-_-_-task1.json", repo=repo)

    page = visit(browser, served, "ada", "Submit", timezone_id="Asia/Kolkata")
    double_click(page, button(page, "Submit to next"), "now submits to next")
    double_click(page, button(page.locator("form", has_text="ada/not-mine"), "Discard"), "Discarded")
    double_click(page, button(page, "Confirm and submit"), "Submitted")
    assert [(own.name, own.phase) for own in own_submissions(portal, ada)] == [("ada/mine", "next")]

    with receiving(Mail) as mail:
        server = f"mailto://{mail.host}?from=portal@example.org&mode=insecure"
        add_destination(portal, driver.user("chair"), Kind.MAIL_SERVER, server)
        show(page, "Notices")
        expect(page.locator("#notices")).to_contain_text("deadline to 2 Jan 2030, 17:30 GMT+5:30")
        type_on_while_it_is_sent(
            page, page.get_by_label("Email"), "ada@example.org", button(page, "Save"), "Saved"
        )
        note_events(portal)
        send_due(portal, threading.Event())
    ((_, message),) = mail.got
    page.get_by_label("The code that was sent").fill(re.search(r"\b\d{8}\b", message.get_content())[0])
    double_click(page, button(page, "Confirm"), "Notices will go there too")


@in_each_browser
def test_submit_keeps_its_task_through_a_reload_and_gives_a_refusals_time_in_the_readers_zone(
    browser, served, clock
):
    served.driver.edit("phases", [{"name": "main", "opens": "2030-01-02 12:00 UTC"}])
    page = visit(browser, served, "ada", "Submit", timezone_id="Asia/Kolkata")
    local = "opens at 2 Jan 2030, 17:30 GMT+5:30"
    expect(page.locator("#pane-allowance")).to_contain_text(local, timeout=10_000)
    page.get_by_label("Run file").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": b"id"})
    double_click(page, button(page, "Submit run file"), local)

    (second := page.get_by_role("radio", name="Task 2")).check()
    show(page, "About", "Submit")
    page.reload()
    expect(second).to_be_checked(timeout=10_000)
    expect(page.locator("#pane-terms")).to_contain_text("submission_task2.py")
    page.goto(f"{served.url}/?tab=submit&part=9")
    expect(page.get_by_role("radio", name="Task 1")).to_be_checked()
