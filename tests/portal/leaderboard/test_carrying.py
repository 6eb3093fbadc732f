"""Last year's submissions on this year's rows."""

import pytest

from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.running.job import Progress, Record, Stage
from portal.accounts.audit import audit_log
from portal.leaderboard.carrying import carry_over
from portal.submissions.admission import allowance
from tests.support.challenges import small_challenge
from tests.support.freezing import PHASES, add_splits_of_later
from tests.support.portals import leaderboard
from tests.support.web import Site


@pytest.fixture
def challenge(tmp_path):
    add_splits_of_later(challenge := small_challenge(tmp_path / "challenge", top=PHASES))
    return Challenge(challenge.folder)


def test_final_submissions_are_run_on_the_next_phase_at_no_cost(portal, driver, clock):
    ada, bob = driver.user("ada"), driver.user("bob")
    driver.scored(ada, "no")
    driver.submit(ada)
    lease = driver.queue.lease("runner")
    record = Record(python="3.11.1", packages={"timm": "1.0"})
    driver.queue.progress(lease, Progress(stage=Stage.RUN, record=record))
    driver.answer(lease)
    driver.scored(bob)
    clock.advance(days=365)
    driver.run_waiting()
    clock.advance(days=365)

    reply = Site(portal).post("admin/tasks/1/carry-over", phase="later")
    assert reply.json()["message"] == "Task 1: 2 submissions are queued on later."
    assert audit_log(portal, driver.user("chair"))[0].action == "submissions carried over"
    carried = driver.queue.lease("runner")
    assert (carried.job.commit, carried.job.earlier.packages) == (lease.job.commit, {"timm": "1.0"})
    driver.answer(carried, "cyst")
    driver.run_waiting()
    rows = leaderboard(portal, phase="later").rows
    assert [(row.team, row.scores["accuracy"], row.is_carried_over) for row in rows] == [
        ("ada", 1, True),
        ("bob", 0, True),
    ]
    assert len(leaderboard(portal, phase="main").rows) == 2
    assert allowance(portal, ada, 1).used.total == 0
    assert "0 submissions are queued" in carry_over(portal, driver.user("chair"), 1, phase="later")


def test_a_wrong_number_queues_nothing_and_the_same_rows_are_not_run_again(portal, driver):
    chair, number = driver.user("chair"), driver.scored(driver.user("ada"))
    with pytest.raises(InputError, match="no scored submission 99"):
        carry_over(portal, chair, 1, phase="later", numbers=[number, 99])
    assert "has these rows already" in carry_over(portal, chair, 1, phase="main", numbers=[number])
    assert driver.queue.lease("runner") is None


def test_a_phase_can_have_its_own_tasks(start_driver, challenge, clock):
    second = '[[tasks]]\nnumber = 2\ntitle = "New"\nkind = "answers"\nmetrics = ["f1"]\nrank_by = "f1"\n'
    driver = start_driver(challenge)
    driver.scored(driver.user("ada"))
    portal = driver.restart(
        'name = "later"',
        'name = "later"\ntasks = [2]',
        "[[tasks]]",
        f'{second}direction = "higher"\n[[tasks]]',
    )
    clock.advance(hours=1)
    with pytest.raises(InputError, match="Task 1 is not part of the phase later"):
        driver.submit(driver.user("ada"))
    driver.run_waiting()
    site = Site(portal)
    site.release()
    assert site.get("tasks/1/leaderboard").json()["release"] == 1
    with pytest.raises(InputError, match="the phase later names task 3, and there is none"):
        driver.restart("tasks = [2]", "tasks = [3]")


def test_a_phase_that_has_only_carried_submissions_is_not_the_default_board(portal, driver):
    number = driver.scored(driver.user("ada"))
    carry_over(portal, driver.user("chair"), 1, phase="later", numbers=[number])
    driver.run_waiting()
    assert leaderboard(portal, phase="later").rows and leaderboard(portal).phase == ""
