from dataclasses import replace

import pytest

from evaluator.running.gpus import Gpu
from evaluator.running.worker import Worker
from portal.results.history import own_submissions, run_log
from portal.results.leaderboard import leaderboard
from tests.support.challenges import HIDDEN_ANSWER, HIDDEN_QUESTION
from tests.support.repos import script
from tests.support.servers import until


@pytest.fixture
def ada(driver):
    return driver.user("ada")


def test_a_job_holds_no_reference_and_no_path(driver, ada, tmp_path):
    driver.submit(ada)
    text = driver.queue.lease("runner").model_dump_json()
    assert not any(word in text for word in (HIDDEN_ANSWER, "public-", str(tmp_path)))


def test_heartbeats_keep_a_lease_and_silence_loses_it(driver, ada, clock):
    driver.submit(ada)
    lease = driver.queue.lease("first")
    for _ in range(3):
        clock.advance(seconds=50)
        driver.queue.reclaim()
        assert driver.queue.renew(lease)
    clock.advance(seconds=61)
    driver.queue.reclaim()
    assert not driver.queue.renew(lease)
    assert driver.queue.lease("second").attempt == 2


def test_a_late_or_repeated_report_changes_nothing(portal, driver, ada):
    driver.submit(ada)
    late = driver.queue.lease("first")
    driver.queue.reclaim(dead_runner="first")
    current = driver.queue.lease("second")
    driver.answer(late, "no")
    driver.answer(current, "yes")
    driver.answer(current, "no")
    assert [row.scores["accuracy"] for row in leaderboard(portal, ada, 1).rows] == [0.75]


def test_a_job_that_keeps_killing_runners_ends_with_that_reason(driver, ada):
    submission = driver.submit(ada)
    while driver.queue.lease("runner"):
        driver.queue.reclaim(dead_runner="runner")
    run = driver.latest_run(ada, submission)
    assert (run.state, run.reason, run.fault) == ("failed", "runner_lost", "platform")


def test_teams_take_turns(portal, driver, ada, clock):
    bob = driver.user("bob")
    for actor in (ada, ada, ada, bob, bob):
        driver.submit(actor)
    assert [entry.runs[0].queue_position for entry in own_submissions(portal, bob)] == [4, 2]
    served = []
    while lease := driver.queue.lease("runner"):
        served.append(lease.job.repo_id[:3])
        driver.answer(lease)
        clock.advance(seconds=1)
    assert served == ["ada", "bob", "ada", "bob", "ada"]


def test_a_commit_that_vanished_fails_and_an_outage_is_retried(driver, machine, hub, ada, clock):
    submission = driver.submit(ada)
    hub.outage = 429
    driver.run_next(machine)
    run = driver.latest_run(ada, submission)
    assert (run.state, run.fault) == ("queued", "platform")
    assert driver.queue.lease("runner") is None
    hub.outage = None
    hub.repos["ada/model"].commits.clear()
    clock.advance(minutes=1)
    driver.run_next(machine)
    run = driver.latest_run(ada, submission)
    assert (run.state, run.reason) == ("failed", "revision_not_found")


@pytest.mark.parametrize(
    "leak", ["raise ValueError(rows[0]['question'])", "predictions[0]['index'] = rows[0]['question']"]
)
def test_a_failed_hidden_run_tells_its_team_the_reason_alone(portal, driver, machine, ada, leak):
    submission = driver.submit(ada, script(f"if hidden: {leak}"))
    driver.run_next(machine)
    run = driver.latest_run(ada, submission)
    assert (run.state, run.record.seconds["run"]) == ("failed", 10)
    assert HIDDEN_QUESTION not in repr(own_submissions(portal, ada)) + run_log(portal, ada, run.id)
    assert HIDDEN_QUESTION in run_log(portal, driver.user("chair"), run.id, hidden=True)


def test_each_free_gpu_takes_one_job(driver, machine, hub, tmp_path):
    (node := tmp_path / "nvidia").touch()
    gpus = [Gpu(f"GPU-{n}", f"Card {n}", node, busy=n == 2) for n in range(3)]
    entries = [(actor, driver.submit(actor)) for actor in map(driver.user, ("ada", "bob", "eve"))]
    hub.downloads_open.clear()
    worker = Worker("runner", driver.queue, machine, gpus=lambda: gpus)
    worker.poll()
    worker.poll()
    assert [driver.latest_run(*entry).state for entry in entries] == ["running", "running", "queued"]
    hub.downloads_open.set()
    until(lambda: all(driver.latest_run(*entry).state == "scoring" for entry in entries))
    worker.close()
    assert {driver.latest_run(*entry).record.device for entry in entries} == {"Card 0", "Card 1"}


def test_a_worker_without_a_sandbox_leaves_outside_code_in_the_queue(driver, machine, ada):
    submission = driver.submit(ada)
    Worker("runner", driver.queue, replace(machine, problem="It is broken.")).poll()
    assert driver.latest_run(ada, submission).state == "queued"


def test_a_stopped_worker_hands_its_job_back(driver, machine, ada):
    submission = driver.submit(ada, script("time.sleep(60)"))
    worker = Worker("runner", driver.queue, machine)
    worker.poll()
    until(lambda: driver.latest_run(ada, submission).stage == "rehearse")
    worker.close()
    assert driver.latest_run(ada, submission).state == "queued"
