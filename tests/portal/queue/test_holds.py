"""Faults that only an organizer can mend hold the queue, and cost no team anything."""

import errno
import shutil
from types import SimpleNamespace

import pytest

from evaluator.errors import Reason
from evaluator.hub import Hub
from portal.queue.health import health, measure_room, problems
from portal.submissions.changes import cancel
from portal.submissions.history import all_submissions, run_log
from portal.submissions.intake import submit_repo
from portal.submissions.late_checks import check_waiting
from portal.submissions.reruns import accept_commit
from tests.support.hub import ACCOUNT, TOKEN
from tests.support.portals import CHAIR
from tests.support.repos import STARTER, script
from tests.support.servers import Runner, Served, last_run, medvqa, runner_key, submit, until
from tests.support.web import Site


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"expired": {TOKEN}}, "The token has expired"), ({"has_allowance": False}, "used its downloads")],
)
def test_the_queue_waits_as_long_as_it_takes_and_the_organizer_is_told(
    driver, machine, hub, clock, fault, words
):
    entries = [(actor, driver.submit(actor)) for actor in map(driver.user, ("ada", "bob"))]
    before = {name: getattr(hub, name) for name in fault}
    vars(hub).update(fault)
    for _ in range(5):
        clock.advance(days=1)
        driver.run_next(machine)
        assert driver.queue.lease("runner") is None
    (told,) = problems(driver.portal, CHAIR)
    assert words in told and "at no cost: 2" in told
    ada, run = entries[0][0], driver.latest_run(*entries[0])
    assert words not in run.message + run_log(driver.portal, ada, run.id)
    vars(hub).update(before)
    clock.advance(seconds=31)
    for _ in entries:
        driver.run_next(machine)
    assert [driver.latest_run(*entry).state for entry in entries] == ["scored"] * 2
    assert problems(driver.portal, CHAIR) == []


def test_a_submission_is_kept_while_the_portals_own_token_is_refused(portal, driver, tls_hub, clock):
    portal.hub, tls_hub.expired = Hub(token=TOKEN, endpoint=tls_hub.url), {TOKEN}
    tls_hub.push("ada/model", STARTER, gated=True)
    submit_repo(portal, ada := driver.user("ada"), task=1, repo="ada/model")
    for _ in range(110):
        clock.advance(hours=1)
        check_waiting(portal)
    assert "The token has expired" in problems(portal, CHAIR)[0]
    portal.hub.use(tls_hub.scoped_token(ACCOUNT))
    clock.advance(hours=1)
    check_waiting(portal)
    assert driver.latest_run(ada, 1).state == "queued"


def test_a_runner_takes_a_new_token_without_a_restart(sandboxed, challenge, hub, tmp_path):
    hub.push("ada/model", script(), gated=True)
    (file := tmp_path / "token").write_text(old := hub.scoped_token(ACCOUNT))
    env = hub.environment | {
        "MEDVQA_WORKER": "false",
        "MEDVQA_ORGANIZERS": "chair",
        "MEDVQA_RETRY_SECONDS": "0.2",
    }
    with Served(["serve", challenge.folder], tmp_path / "log", env=env) as server:
        key, own = (
            runner_key(chair := server.client("chair")),
            env | {"HF_TOKEN": "", "HF_TOKEN_PATH": str(file)},
        )
        login = own | {"HF_TOKEN": "hf_oauth_chair", "MEDVQA_KEY": key}
        assert "expires within 30 days" in medvqa("runner", "--portal", server.url, env=login).stderr
        for other in ("", hub.scoped_token("chair")):
            wrong = login | {"HF_TOKEN": other, "HF_TOKEN_PATH": str(tmp_path / "none")}
            assert f"grant access to {ACCOUNT}" in medvqa("runner", "--portal", server.url, env=wrong).stderr
        with Runner(server.url, key, tmp_path / "runner", env=own):
            hub.expired = {old}
            number = submit(server.client("ada"), "ada/model")
            until(lambda: last_run(chair, number)["reason"] == "token_refused")
            file.write_text(hub.scoped_token(ACCOUNT))
            until(lambda: last_run(chair, number)["state"] == "scored")


def test_a_disk_that_fills_during_a_job_is_not_the_teams_fault(driver, machine, monkeypatch):
    submission = driver.submit(ada := driver.user("ada"), script("raise OSError(28, 'No space left')"))
    full = SimpleNamespace(disk_usage=lambda _: SimpleNamespace(free=0))
    monkeypatch.setattr("evaluator.running.sandboxes.supervision.shutil", full)
    driver.run_next(machine)
    run = driver.latest_run(ada, submission)
    assert (run.state, run.reason, run.fault) == ("queued", Reason.DISK_FULL, "platform")


def test_a_portal_without_room_says_so_and_gives_out_no_job(portal, driver, monkeypatch):
    driver.submit(driver.user("ada"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**8))
    measure_room(portal)
    assert driver.queue.lease("runner") is None
    told = health(portal, CHAIR)
    assert (told.room, "no room" in told.problems[0]) == ("0.1 GB of the portal's disk are free.", True)

    def no_space(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("portal.web.api.submissions.submit_repo", no_space)
    reply = Site(portal).client("bob").post("/api/v1/submissions", json={"task": 1, "repo": "bob/model"})
    assert (reply.status_code, reply.json()["reason"]) == (507, "disk_full")


@pytest.mark.parametrize(("is_late", "is_exact"), [(True, False), (False, False), (True, True)])
def test_a_commit_chosen_by_its_date_after_the_deadline_waits_for_an_organizer(
    portal, driver, hub, clock, is_late, is_exact
):
    driver.edit("phases", [{"name": "main", "closes": "2030-01-01 13:00 UTC"}])
    honest, hub.outage = hub.push("ada/model", STARTER), 503
    submit_repo(portal, ada := driver.user("ada"), task=1, repo="ada/model", revision=honest * is_exact)
    clock.advance(hours=2 if is_late else 0.5)
    hub.push("ada/model", STARTER | {"weights": "trained since"}, at="2029-12-31T00:00:00Z")
    hub.outage = None
    check_waiting(portal)
    if is_late and not is_exact:
        clock.advance(days=30)
        check_waiting(portal)
        assert driver.queue.lease("runner") is None
        assert "Search Submissions for “held”, and accept or cancel" in problems(portal, CHAIR)[0]
        assert [found.id for found in all_submissions(portal, CHAIR, "held")] == [1]
        accept_commit(portal, driver.user("chair"), 1)
    assert driver.latest_run(ada, 1).state == "queued"
    assert all_submissions(portal, CHAIR, "held") == []


def test_a_second_name_for_the_same_late_commit_waits_too(portal, driver, hub, clock):
    driver.edit("phases", [{"name": "main", "closes": "2030-01-01 13:00 UTC"}])
    hub.push("ada/model", STARTER)
    hub.outage, ada = 503, driver.user("ada")
    submit_repo(portal, ada, task=1, repo="ada/model")
    clock.advance(minutes=59, seconds=59)
    submit_repo(portal, ada, task=1, repo="ada/model", revision="main")
    hub.outage = None
    clock.advance(seconds=2)
    check_waiting(portal)
    cancel(portal, ada, 1)
    clock.advance(hours=1)
    check_waiting(portal)
    assert (driver.latest_run(ada, 1).reason, driver.queue.lease("runner")) == (Reason.COMMIT_UNPROVEN, None)
