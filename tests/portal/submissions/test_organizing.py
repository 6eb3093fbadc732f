"""Agreements, extensions, extra runs, corrections, downloads and late entries."""

import io
import json
import zipfile
from datetime import timedelta

import pytest

from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError, NotAllowed, Reason
from evaluator.items import Split
from portal.accounts.audit import audit_log
from portal.accounts.papers import Paper, describe_paper
from portal.accounts.registration import Contact, digest_of, register
from portal.exports.report import write_report
from portal.leaderboard.cache import LeaderboardCache
from portal.reviews.findings import task_findings
from portal.reviews.rounds import change_review, start_review
from portal.scoring.corrections import reference_changes
from portal.submissions.admission import allowance
from portal.submissions.description import published_split
from portal.submissions.history import one_submission
from portal.submissions.phases import choose_phase, next_milestone
from portal.submissions.reruns import refund, rerun
from portal.submissions.team_decisions import extend_deadline, grant_runs
from tests.support.challenges import HIDDEN_ANSWER, HIDDEN_QUESTION, small_challenge
from tests.support.portals import CHAIR, leaderboard, release
from tests.support.web import Site

CONTACT = Contact(institution="A clinic", country="Norway", email="a@example.org")
PHASES = [
    {"name": "main", "closes": "2030-01-01 12:59 UTC"},
    {"name": "next", "opens": "2030-01-01 12:59 UTC"},
]


def test_signed_words_cannot_change_under_their_version(start_driver, tmp_path):
    challenge = small_challenge(tmp_path / "c", top='[registration]\nmode = "open"\nagreement = "Old words."')
    driver = start_driver(challenge)
    ada = driver.user("ada")
    with pytest.raises(InputError, match="has changed"):
        register(driver.portal, ada, CONTACT, signs="1", read=digest_of("What was there before."))
    register(driver.portal, ada, CONTACT, signs="1", read=digest_of("Old  words."))
    with pytest.raises(InputError, match="a new agreement_version"):
        driver.edit("registration", {"mode": "open", "agreement": "New words."})
    config = challenge.folder / "challenge.toml"
    config.write_text(config.read_text().replace("Old", "New"))
    with pytest.raises(InputError, match="a new agreement_version"):
        driver.restart()
    config.write_text(config.read_text().replace("agreement =", 'agreement_version = "2"\nagreement ='))
    driver.restart()
    assert "Sign version 2" in allowance(driver.portal, ada, 1).why_refused


def test_a_deadline_includes_its_minute_unless_it_names_a_second(portal, driver, clock):
    ada = driver.user("ada")
    driver.edit("phases", PHASES[:1])
    clock.advance(minutes=59, seconds=59)
    driver.edit("about", "Another edit reads the phases again.")
    driver.submit(ada)
    clock.advance(seconds=1)
    assert allowance(portal, ada, 1).why_refused == "Submissions closed at 2030-01-01 12:59 UTC."
    driver.edit("phases", [{"name": "main", "closes": "2030-01-01 13:00:00 UTC"}])
    assert allowance(portal, ada, 1).why_refused


def test_the_next_deadline_may_be_the_registrations(portal, driver, clock):
    driver.edit("phases", PHASES)
    driver.edit("registration", {"mode": "open", "closes": "2030-01-01 12:30 UTC"})
    for name in ("Registration", "main"):
        assert next_milestone(portal, portal.challenge.config.phases)[1:] == (name, "closes")
        clock.advance(minutes=40)


def test_a_team_whose_extension_runs_into_the_next_phase_can_submit_to_either(portal, driver, clock):
    driver.edit("phases", PHASES)
    extend_deadline(
        portal, CHAIR, (ada := driver.user("ada")).team_id, phase="main", until=clock() + timedelta(days=1)
    )
    clock.advance(hours=2)
    for phase, other in (("main", "next"), ("next", "main"), ("main", "next")):
        assert one_submission(portal, ada, driver.submit(ada)).phase == phase
        assert allowance(portal, ada, 1).other_phase == other
        choose_phase(portal, ada, other)
    with pytest.raises(InputError, match="open to your team: next"):
        choose_phase(portal, driver.user("bob"), "main")


def test_unused_extra_runs_are_taken_back_and_a_failed_rehearsal_is_refunded(portal, driver):
    driver.edit("quota-1", {"total": 1, "failed_rehearsals": 1})
    driver.submit(ada := driver.user("ada"))
    driver.fail(Reason.CRASHED)
    rerun(portal, chair := driver.user("chair"), 1)
    driver.fail(Reason.CRASHED)
    site = Site(portal)
    page = site.client("chair").get("/panes/submissions").text
    assert "/runs/1/log" in page and "run 1, crashed" in page and "/refund" in page
    site.client("chair").get("/api/v1/runs/1/hidden-log")
    assert "run 1, of submission 1 by ada" in site.client("chair").get("/panes/audit-log").text
    refund(portal, chair, 1)
    driver.scored(ada)
    grant_runs(portal, CHAIR, ada.team_id, task=1, runs=2)
    driver.scored(ada)
    with pytest.raises(InputError, match="1 unused"):
        grant_runs(portal, CHAIR, ada.team_id, task=1, runs=-2)
    grant_runs(portal, CHAIR, ada.team_id, task=1, runs=-1)
    assert "used all" in allowance(portal, ada, 1).why_refused
    assert "runs in a phase: from 100 to 1." in audit_log(portal, CHAIR)[-1].detail


def test_a_review_without_ratings_stays_off_the_board_and_names_who_has_not_begun(portal, driver):
    driver.scored(driver.user("ada"))
    review = start_review(portal, CHAIR, task=1, reviewers="rita, rolf", images_a_team=2)
    with pytest.raises(InputError, match="nothing to show"):
        change_review(portal, CHAIR, review, on_board=True)
    (found,) = task_findings(portal, CHAIR, 1)
    assert (found.is_open, found.progress) == (True, {"rita": 0, "rolf": 0})


def test_a_correction_shows_its_question_is_listed_and_can_be_undone(portal, driver):
    def listed():
        with portal.database.reading() as session:
            return reference_changes(portal, session, 1)

    driver.scored(driver.user("ada"))
    (change,) = driver.apply({"public-3": ["yes"]}).changes
    assert (change.question, change.now, change.proposed) == (HIDDEN_QUESTION, (HIDDEN_ANSWER,), ("yes",))
    driver.apply({one.key: one.imported for one in listed()})
    assert (listed(), leaderboard(portal).rows[0].scores["accuracy"]) == ([], 0.75)


def test_only_those_who_have_signed_download_and_only_what_is_offered(start_driver, tmp_path):
    top = '[registration]\nmode = "open"\nagreement = "Words."'
    challenge = small_challenge(tmp_path / "c", top=top, task='downloads = ["train"]')
    challenge.write_split(1, Split.TRAIN, challenge.items(1, Split.SAMPLE))
    driver = start_driver(Challenge(challenge.folder))
    portal, ada = driver.portal, driver.user("ada")
    with pytest.raises(NotAllowed, match="Register first"):
        published_split(portal, ada, 1, Split.TRAIN)
    register(portal, ada, CONTACT, signs="1")
    for split in (Split.SAMPLE, Split.PUBLIC, Split.PRIVATE):
        with pytest.raises(NotAllowed, match="to download"):
            published_split(portal, ada, 1, split)
    with zipfile.ZipFile(published_split(portal, ada, 1, Split.TRAIN)) as archive:
        row = json.loads(archive.read("metadata.jsonl").splitlines()[0])
        assert (row["answer"], "source" in row, archive.read(row["file_name"])[1:4]) == ("yes", False, b"PNG")


def test_after_a_release_entries_are_marked_late_and_papers_are_listed(portal, driver, clock):
    driver.edit("phases", [PHASES[0], PHASES[1] | {"counts": False}])
    driver.scored(ada := driver.user("ada"))
    clock.advance(hours=2)
    driver.run_waiting()
    release(portal)
    driver.scored(driver.user("bob"))
    assert {row.team: row.is_late for row in leaderboard(portal).rows} == {"ada": False, "bob": True}
    describe_paper(portal, ada, Paper(authors="A & <b>", url="https://example.org/a"))
    page = Site(portal).client().get("/board/1?section=papers").text
    assert "A &amp; &lt;b&gt;" in page and "bob" not in page
    report = zipfile.ZipFile(io.BytesIO(write_report(portal, LeaderboardCache(portal), CHAIR)))
    assert r"A \& \textless{}b" in report.read("tables.tex").decode()
