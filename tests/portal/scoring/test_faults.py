"""No fault of the scorer's costs a team its score."""

import os
from contextlib import closing

import pytest

from evaluator.errors import Failed, InputError
from evaluator.scoring.assessment import assess
from evaluator.scoring.bounds import Bounds
from evaluator.scoring.process import Scorer, ScoringProcess
from portal.leaderboard.moves import rescoring
from portal.scoring.folders import scoring_notes
from portal.scoring.rescoring import apply_rescoring, start_rescoring
from portal.submissions.changes import Change, change_entry
from portal.submissions.reruns import rerun
from portal.submissions.uploads import submit_file
from tests.support.challenges import HIDDEN_ANSWER, small_challenge
from tests.support.portals import CHAIR, kill_child, preview

pytestmark = pytest.mark.slow


@pytest.fixture
def challenge(tmp_path):
    return small_challenge(tmp_path / "challenge", task='accepts = ["file"]')


def upload(driver, name, answer):
    rows = "".join(f"{item.key},{answer}\n" for item in driver.portal.challenge.hidden_items(1))
    content = f"id,answer\n{rows}".encode()
    receipt = submit_file(driver.portal, driver.user(name), task=1, name="run.csv", content=content)
    driver.scoring.score_waiting()
    return receipt.submission


def ranked(portal):
    return [row.team for row in preview(portal).board.rows]


class Failing(Scorer):
    """Fails on the outputs that hold this answer."""

    answer = HIDDEN_ANSWER

    def call(self, function, *arguments):
        if function is assess and self.answer and self.answer in arguments[1].content.read_text():
            raise MemoryError
        return super().call(function, *arguments)


def test_a_scoring_child_that_was_killed_while_idle_costs_nobody_anything(portal, driver):
    with closing(ScoringProcess(portal.challenge)) as portal.scorer:
        upload(driver, "ada", HIDDEN_ANSWER)
        kill_child(portal.scorer)
        upload(driver, "bob", "yes")
        kill_child(portal.scorer)
        driver.apply({"private-0": ["no"]})
    assert (ranked(portal), preview(portal).passed_over) == (["ada", "bob"], [])


def test_a_rescoring_that_fails_on_one_run_says_so_waits_for_it_and_does_the_others(portal, driver, clock):
    upload(driver, "ada", HIDDEN_ANSWER)
    upload(driver, "bob", "yes")
    portal.scorer = Failing(portal.challenge)
    start_rescoring(portal, CHAIR, 1, {"private-0": ["no"]})
    driver.scoring.score_waiting()
    seen = rescoring(portal, CHAIR, 1)
    assert (seen.done, seen.total) == (1, 2)
    assert "Submission 1" in " ".join(scoring_notes(portal, CHAIR))
    with pytest.raises(InputError, match="still being scored"):
        apply_rescoring(portal, CHAIR, 1, seen=seen.digest)
    portal.scorer.answer = ""
    clock.advance(minutes=5)
    driver.apply()
    assert (ranked(portal), scoring_notes(portal, CHAIR)) == (["ada", "bob"], [])


def test_withdrawing_a_run_that_cannot_be_scored_again_lets_the_rescoring_end(portal, driver, clock):
    broken = upload(driver, "ada", HIDDEN_ANSWER)
    upload(driver, "bob", "yes")
    portal.scorer = Failing(portal.challenge)
    start_rescoring(portal, CHAIR, 1, {"private-0": ["no"]})
    change_entry(portal, driver.user("chair"), broken, Change(is_withdrawn=True))
    driver.apply()
    assert ranked(portal) == ["bob"]
    portal.scorer.answer = ""
    change_entry(portal, driver.user("chair"), broken, Change(is_withdrawn=False))
    assert preview(portal).waiting
    clock.advance(minutes=5)
    driver.scoring.score_waiting()
    assert (ranked(portal), preview(portal).waiting) == (["ada", "bob"], ())


def test_a_run_that_the_scorer_keeps_failing_on_is_held_and_not_failed(portal, driver, clock):
    portal.scorer = Failing(portal.challenge)
    submission = upload(driver, "ada", HIDDEN_ANSWER)
    for _ in range(6):
        clock.advance(hours=1)
        driver.scoring.score_waiting()
    assert driver.latest_run(driver.user("ada"), submission).state == "scoring"
    portal.scorer.answer = ""
    rerun(portal, driver.user("chair"), submission)
    driver.scoring.score_waiting()
    assert ranked(portal) == ["ada"]


def die_at_first(challenge, deaths, folder):
    """Ends its process so many times."""
    if (so_far := len(list(folder.iterdir()))) < deaths:
        (folder / str(so_far)).touch()
        os._exit(1)
    return "read"


def test_the_death_of_the_process_that_reads_an_upload_is_not_the_files_fault(challenge, tmp_path):
    (folder := tmp_path / "deaths").mkdir()
    bounds = Bounds.for_file("run.csv", size=100_000_000, rows=1)
    with closing(ScoringProcess(challenge)) as scorer:
        assert scorer.call_within(bounds, die_at_first, 1, folder) == "read"
        with pytest.raises(Failed) as raised:
            scorer.call_within(bounds, die_at_first, 3, folder)
    assert raised.value.failure.fault == "platform"
