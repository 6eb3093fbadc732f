import os
from dataclasses import replace

import pytest
from filelock import FileLock

from evaluator.errors import Reason
from evaluator.kinds.faults import Fault
from evaluator.running.budget import Budget, mark_used
from evaluator.running.environments.indexes import find_indexes
from evaluator.running.gpus import Gpu
from evaluator.running.places.this_machine import ThisMachine
from evaluator.running.worker import Worker
from portal.runs import retrying
from portal.submissions.history import own_submissions, run_log
from portal.submissions.reruns import rerun
from tests.support.challenges import HIDDEN_ANSWER, HIDDEN_QUESTION
from tests.support.portals import leaderboard
from tests.support.repos import script, wheel, write_folder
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
    assert driver.queue.lease("second").token != lease.token


def test_a_late_or_repeated_report_changes_nothing(portal, driver, ada):
    driver.submit(ada)
    late = driver.queue.lease("first")
    driver.queue.resume(dead_runner="first")
    current = driver.queue.lease("second")
    driver.answer(late, "no")
    driver.answer(current, "yes")
    driver.answer(current, "no")
    assert [row.scores["accuracy"] for row in leaderboard(portal, 1).rows] == [0.75]


def test_a_job_that_keeps_losing_runners_is_tried_ever_later_and_ends_with_that_reason(
    driver, ada, clock, monkeypatch
):
    monkeypatch.setitem(
        retrying._TRIES, Reason.RUNNER_LOST, retrying._TRIES[Reason.RUNNER_LOST]._replace(most=22)
    )
    submission, tries_without_a_wait = driver.submit(ada), []
    while driver.latest_run(ada, submission).is_open:
        tries_without_a_wait.append(0)
        while driver.queue.lease("runner"):
            driver.queue.resume(dead_runner="runner")
            tries_without_a_wait[-1] += 1
        clock.advance(minutes=1)
    run = driver.latest_run(ada, submission)
    assert tries_without_a_wait == [21, 1, 1]
    assert (run.reason, run.fault, run.uses_quota) == ("runner_lost", "platform", False)


def test_a_runner_keeps_its_lease_through_the_portals_own_downtime(driver, ada, clock):
    driver.submit(ada)
    lease = driver.queue.lease("elsewhere")
    clock.advance(minutes=10)
    driver.queue.resume(dead_runner="embedded")
    assert driver.queue.renew(lease)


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
    ("leak", "told"),
    [
        ("raise ValueError(rows[0]['question'])", "The script ended with an error."),
        (
            "predictions[0]['index'] = rows[0]['question']",
            f"The predictions are not valid. {Fault.UNKNOWN_INDEX}",
        ),
    ],
)
def test_a_failed_hidden_run_tells_its_team_fixed_words_alone(portal, driver, machine, ada, leak, told):
    submission = driver.submit(ada, script(f"if hidden: {leak}"))
    driver.run_next(machine)
    run = driver.latest_run(ada, submission)
    assert (run.state, run.record.seconds["run"], run.message) == ("failed", 10, told)
    assert HIDDEN_QUESTION not in repr(own_submissions(portal, ada)) + run_log(portal, ada, run.id)
    assert HIDDEN_QUESTION in run_log(portal, driver.user("chair"), run.id, hidden=True)


def test_each_free_gpu_takes_one_job(driver, machine, hub, tmp_path):
    (node := tmp_path / "nvidia").touch()
    gpus = [Gpu(f"GPU-{n}", f"Card {n}", node, busy=n == 2) for n in range(3)]
    entries = [(actor, driver.submit(actor)) for actor in map(driver.user, ("ada", "bob", "eve"))]
    hub.downloads_open.clear()
    worker = Worker("runner", driver.queue, ThisMachine(machine, gpus=lambda: gpus))
    worker.poll()
    worker.poll()
    assert [driver.latest_run(*entry).state for entry in entries] == ["running", "running", "queued"]
    hub.downloads_open.set()
    until(lambda: all(driver.latest_run(*entry).state == "scoring" for entry in entries))
    worker.close()
    assert {driver.latest_run(*entry).record.device for entry in entries} == {"Card 0", "Card 1"}


def test_a_worker_without_a_sandbox_leaves_outside_code_in_the_queue(driver, machine, ada):
    submission = driver.submit(ada)
    Worker("runner", driver.queue, ThisMachine(replace(machine, problem="It is broken."))).poll()
    assert driver.latest_run(ada, submission).state == "queued"


def test_a_stopped_worker_hands_its_job_back(driver, machine, ada):
    submission = driver.submit(ada, script("time.sleep(60)"))
    worker = Worker("runner", driver.queue, ThisMachine(machine))
    worker.poll()
    until(lambda: driver.latest_run(ada, submission).stage == "rehearse")
    worker.close()
    assert driver.latest_run(ada, submission).state == "queued"


def test_a_worker_on_a_full_disk_takes_no_job(driver, machine, ada, tmp_path):
    submission = driver.submit(ada)
    Worker(
        "runner",
        driver.queue,
        ThisMachine(replace(machine, folder=tmp_path), budget=Budget(least_free_bytes=1e18)),
    ).poll()
    assert driver.latest_run(ada, submission).state == "queued"


def test_the_budget_drops_the_caches_unused_for_longest_but_none_in_use(tmp_path):
    for age, team in enumerate(["new", "old", "busy"]):
        (folder := tmp_path / "sandboxed/teams" / team).mkdir(parents=True)
        (folder / "weights").write_bytes(b"x" * 10**6)
        mark_used(folder)
        os.utime(folder / "used", (100 - age, 100 - age))
    with FileLock(folder / "lock"):
        Budget(most_bytes=2.5e6, least_free_bytes=0).trim(tmp_path)
    assert sorted(path.parent.name for path in tmp_path.rglob("weights")) == ["busy", "new"]


def test_the_budget_drops_a_commit_that_may_be_final_only_from_a_full_disk(tmp_path):
    for part in ("kept/lab--model/commit", "models", "layers"):
        (folder := tmp_path / "sandboxed/teams/lab" / part).mkdir(parents=True)
        (folder / "weights").write_bytes(b"x" * 10**5)
    mark_used(folder.parent)
    Budget(most_bytes=1, least_free_bytes=0).trim(tmp_path)
    assert sorted(path.parent.name for path in tmp_path.rglob("weights")) == ["commit", "models"]
    Budget(least_free_bytes=1e18).trim(tmp_path)
    assert not list(tmp_path.rglob("weights"))


@pytest.mark.slow
def test_a_rerun_uses_the_first_runs_packages_and_models(
    portal, driver, machine, hub, ada, tmp_path, monkeypatch
):
    (index := tmp_path / "wheels").mkdir()
    known = find_indexes()
    links = ",".join(filter(None, (known.env.get("UV_FIND_LINKS"), str(index))))
    indexes = replace(known, env=known.env | {"UV_FIND_LINKS": links}, folders=[*known.folders, index])
    monkeypatch.setattr("evaluator.running.environments.uv.find_indexes", lambda: indexes)
    body = """
        import medvqa_test_package as package
        from huggingface_hub import HfApi, hf_hub_download
        commit = HfApi().resolve_revision("maker/base", local_files_only=hidden).resolved
        print("USES", package.VERSION, Path(hf_hub_download("maker/base", "weights")).read_text(), commit)
    """
    submission = driver.submit(
        ada, script(body) | {"requirements.txt": "medvqa-test-package\nhuggingface_hub"}
    )
    commits, chair = [], driver.user("chair")
    for version in "12":
        write_folder(
            index, wheel("medvqa_test_package", version, {"medvqa_test_package.py": f"VERSION = {version}"})
        )
        commits.append(hub.push("maker/base", {"weights": f"weights-{version}"}))
        driver.run_next(machine)
        log = run_log(portal, chair, driver.latest_run(ada, submission).id, hidden=True)
        assert f"USES 1 weights-1 {commits[0]}" in log
        # As on another runner.
        for layers in machine.folder.glob("*/teams/*/layers"):
            for found in list(layers.glob("*/lib/*/site-packages/medvqa_test_package.py")):
                found.parents[3].with_suffix(".ready").unlink(missing_ok=True)
        rerun(portal, chair, submission)
