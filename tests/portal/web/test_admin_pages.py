"""What Admin's pages say."""

import html
import re

from portal.accounts.audit import audit_log
from portal.reviews.references import verdicts_on
from portal.submissions.reruns import rerun
from tests.portal.setting_up.jargon import jargon_in
from tests.support.portals import CHAIR
from tests.support.web import Site

END = "2030-01-02 00:00 UTC"


def text_of(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def test_the_log_gives_a_rules_old_and_new_value(portal, driver):
    edits = [
        ("registration", {"team_size": 4}, "Registration, team size: from 8 to 4."),
        ("quota-1", {"daily": 3}, "Task 1, quota, runs in 24 hours: from 10 to 3."),
        ("about", "New", "About: from none to “New”."),
        (
            "phases",
            [{"name": "Trial", "closes": END}, {"name": "Test"}],
            "Phase main, name: from “main” to “Trial”.\n"
            f"Phase main, closes: from none to {END}.\n"
            f"Phase Test was added, and opens {END}.",
        ),
        ("phases", [{"name": "Trial", "closes": END}], "Phase Test was removed."),
    ]
    for part, value, words in edits:
        driver.edit(part, value)
        assert audit_log(portal, CHAIR)[0].detail == words


def test_the_log_names_the_team_marks_times_and_keeps_text_as_text(portal, driver):
    rerun(portal, driver.user("chair"), driver.scored(driver.user("ada")))
    driver.edit("about", f"<b>{END}, 2030-19-39 00:00 UTC")
    page = Site(portal).client("chair").get("/panes/audit-log").text
    assert "submission 1 by ada" in page
    assert f'&lt;b&gt;<time datetime="2030-01-02T00:00:00+00:00">{END}</time>, 2030-19-39' in page


def test_the_log_gives_the_old_and_new_value_of_a_teams_affairs(portal, driver):
    driver.scored(driver.user("ada"))
    driver.edit("phases", [{"name": "main", "closes": END}])
    site, later = Site(portal), "2030-02-01 00:00 UTC"
    actions = [
        ("admin/teams/1/runs", {"task": 1, "runs": 2}, "Extra runs of ada in task 1: from 0 to 2."),
        (
            "admin/teams/1/deadline",
            {"phase": "main", "until": later},
            f"Deadline of ada in main: from {END} to {later}.",
        ),
        ("submissions/1", {"is_withdrawn": True}, "submission 1\nWithdrawn: from no to yes."),
    ]
    for path, body, words in actions:
        site.post(path, **body).raise_for_status()
        assert site.get("admin/audit-log", "chair").json()[0]["detail"] == words


def test_submissions_show_their_phase_where_there_are_several(portal, driver):
    driver.submit(driver.user("ada"))
    chair = Site(portal).client("chair")
    assert "Phase" not in text_of(chair.get("/panes/submissions").text)
    driver.edit("phases", [{"name": "main", "closes": END}, {"name": "Test"}])
    assert re.search("Phase .* ada/model .* main", text_of(chair.get("/panes/submissions").text))


def test_a_suspect_reference_shows_its_file_name(portal, driver):
    for name in ("ada", "bob"):
        driver.scored(driver.user(name), "yes")
    verdicts_on(portal, driver.user("chair"), portal.challenge.test_sets(1)[0].id).result()
    page = Site(portal).client("chair").get("/panes/test-sets").text
    assert "Image public-image-3 Reference" in text_of(page.partition('class="suspect"')[2])


def test_a_lock_that_failed_is_told_in_plain_words_and_the_log_has_the_command(portal, caplog):
    portal.lock_problem = "uv cannot write to /var/cache/canary."
    page = text_of(Site(portal).client("chair").get("/panes/submissions").text)
    assert "Runners may install other versions" in page and not jargon_in(page)
    assert "/var/cache/canary" in caplog.text and "medvqa lock" in caplog.text
