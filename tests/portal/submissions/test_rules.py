from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psutil
import pytest

from evaluator.errors import InputError, NotAllowed, Reason
from evaluator.running.job import Outcome, Progress, Record, Stage
from portal.queue.pausing import pause
from portal.submissions.admission import allowance
from portal.submissions.changes import cancel
from portal.submissions.history import all_submissions, one_submission, own_submissions
from portal.submissions.intake import submit_repo
from portal.submissions.late_checks import check_waiting, flag_changed_models
from portal.submissions.medvqa015 import add_draft, confirm_draft
from portal.submissions.reruns import refund, rerun
from portal.submissions.team_decisions import disqualify, extend_deadline, grant_runs
from portal.submissions.uploads import submit_file
from tests.support.challenges import small_challenge
from tests.support.repos import STARTER, script
from tests.support.servers import Served, is_alive, named, until
from tests.support.web import Site

# The clock starts at 12:00 UTC.
PHASES = [{"name": "test", "opens": "2030-01-01 11:00 UTC", "closes": "2030-01-01 14:00 Europe/Zurich"}]


def run_file(answer):
    return ("id,answer\n" + "".join(f"public-{number},{answer}\n" for number in range(4))).encode()


@pytest.fixture
def challenge(tmp_path):
    return small_challenge(tmp_path / "challenge", task='accepts = ["repo", "file"]')


@pytest.fixture
def ada(driver):
    return driver.user("ada")


@pytest.fixture
def chair(driver):
    return driver.user("chair")


def used(portal, actor):
    return allowance(portal, actor, 1).used.total


def test_fifty_simultaneous_submissions_against_a_quota_of_ten_admit_exactly_ten(portal, driver, hub, ada):
    driver.edit("quota-1", {"total": 10, "daily": 100, "at_once": 100})
    client = Site(portal).client("ada")

    def submit(number):
        if number % 2:
            return client.post("/api/v1/tasks/1/run-files?name=a.csv", content=run_file(number))
        hub.push(f"ada/m{number}", STARTER)
        return client.post("/api/v1/submissions", json={"task": 1, "repo": f"ada/m{number}"})

    with ThreadPoolExecutor(50) as pool:
        replies = list(pool.map(submit, range(50)))
    assert sorted(reply.status_code for reply in replies) == [200] * 10 + [400] * 40
    assert all("used all 10 runs" in reply.text for reply in replies if reply.status_code == 400)
    assert len(own_submissions(portal, ada)) == 10


def test_every_door_closes_at_the_deadline_and_what_arrived_before_still_runs(
    portal, driver, hub, ada, clock
):
    driver.edit("phases", PHASES)
    clock.advance(minutes=60, seconds=59)
    first = driver.submit(ada)
    add_draft(portal, file_name="ada-_-_-1-_-_-task1.json", repo="ada/model")
    clock.advance(seconds=1)
    for door in (
        lambda: driver.submit(ada),
        lambda: submit_file(portal, ada, task=1, name="a.csv", content=run_file("no")),
        lambda: confirm_draft(portal, ada, 1),
    ):
        with pytest.raises(InputError, match=r"closed at 2030-01-01 13:00 UTC"):
            door()
    driver.answer(driver.queue.lease("runner"))
    assert driver.latest_run(ada, first).state == "scored"


def test_a_check_that_ends_after_the_deadline_admits_what_arrived_before(
    portal, driver, ada, clock, monkeypatch
):
    driver.edit("phases", PHASES)
    describe = portal.hub.describe
    monkeypatch.setattr(portal.hub, "describe", lambda *repo: clock.advance(hours=2) or describe(*repo))
    assert driver.submit(ada) == 1


def test_one_teams_deadline_can_be_extended(portal, driver, ada, chair, clock):
    driver.edit("phases", PHASES)
    extend_deadline(portal, chair, ada.team_id, phase="test", until=clock() + timedelta(hours=3))
    clock.advance(hours=2)
    driver.submit(ada)
    with pytest.raises(InputError, match="closed"):
        driver.submit(driver.user("bob"))


@pytest.mark.parametrize("status", [429, 503])
def test_an_outage_at_the_deadline_keeps_the_entry_and_lets_no_later_commit_in(
    portal, driver, hub, ada, chair, clock, status
):
    driver.edit("phases", PHASES)
    in_time = hub.push("ada/model", STARTER)
    hub.outage = status
    submit_repo(portal, ada, task=1, repo="ada/model")
    clock.advance(hours=3)
    hub.push("ada/model", STARTER | {"better": "weights"}, at=clock())
    hub.outage = None
    check_waiting(portal)
    assert (one_submission(portal, ada, 1).commit, driver.queue.lease("runner")) == (in_time, None)
    assert "chosen by its date" in all_submissions(portal, chair, "flagged")[0].flags[0]


def test_a_model_that_changed_after_arrival_is_flagged_to_organizers(portal, driver, hub, ada, chair, clock):
    driver.submit(ada)
    models = {
        "lab/base": hub.push("lab/base", {}),
        "ada/late": hub.push("ada/late", {}, at=clock() + timedelta(hours=1)),
    }
    outcome = Outcome(progress=Progress(stage=Stage.RUN, record=Record(models=models)))
    driver.queue.complete(driver.queue.lease("runner"), outcome, b"{}")
    flag_changed_models(portal)
    (flag,) = all_submissions(portal, chair)[0].flags
    assert flag.startswith("It loaded ada/late")
    assert own_submissions(portal, ada)[0].flags == ()


@pytest.mark.parametrize(
    ("reason", "stage", "cost"),
    [(Reason.CRASHED, Stage.REHEARSE, 0), (Reason.CRASHED, Stage.RUN, 1), (Reason.TIMEOUT, Stage.RUN, 1)],
)
def test_a_run_costs_once_its_hidden_stage_has_begun(portal, driver, ada, reason, stage, cost):
    driver.submit(ada)
    driver.fail(reason, stage)
    assert used(portal, ada) == cost


def test_a_platform_fault_a_rerun_and_a_refund_cost_nothing(portal, driver, ada, chair, clock):
    lost = driver.submit(ada)
    for _ in range(4):
        driver.fail(Reason.PLATFORM_ERROR, Stage.RUN)
        clock.advance(minutes=1)
    assert (driver.latest_run(ada, lost).state, used(portal, ada)) == ("failed", 0)
    rerun(portal, chair, lost)
    driver.answer(driver.queue.lease("runner"))
    assert (driver.latest_run(ada, lost).state, used(portal, ada)) == ("scored", 0)
    scored = driver.scored(ada)
    assert used(portal, ada) == 1
    refund(portal, chair, scored)
    assert used(portal, ada) == 0


def test_the_daily_quota_frees_up_and_an_extra_run_is_used_once(portal, driver, ada, chair, clock):
    driver.edit("quota-1", {"daily": 1})
    driver.scored(ada)
    with pytest.raises(InputError, match="free at 2030-01-02 12:01 UTC"):
        driver.submit(ada)
    grant_runs(portal, chair, ada.team_id, task=1, runs=1)
    driver.submit(ada)
    driver.fail(Reason.CRASHED)
    driver.scored(ada)
    with pytest.raises(InputError, match="for 24 hours"):
        driver.submit(ada)
    clock.advance(hours=24)
    driver.submit(ada)


def test_open_runs_and_failed_rehearsals_have_caps_of_their_own(driver, ada):
    driver.edit("quota-1", {"at_once": 1, "failed_rehearsals": 2})
    for _ in range(2):
        driver.submit(ada, STARTER)
        with pytest.raises(InputError, match="Wait, or cancel"):
            driver.submit(ada)
        driver.fail(Reason.CRASHED)
    with pytest.raises(InputError, match="rehearsals failed"):
        driver.submit(ada, STARTER)


@pytest.mark.parametrize(
    ("who", "stage", "cost"), [("ada", Stage.REHEARSE, 0), ("ada", Stage.RUN, 1), ("chair", Stage.RUN, 0)]
)
def test_a_cancelled_run_loses_its_lease_and_its_late_result(portal, driver, ada, who, stage, cost):
    number, lease = driver.submit(ada), driver.queue.lease("runner")
    driver.queue.progress(lease, Progress(stage=stage))
    cancel(portal, driver.user(who), number)
    assert not driver.queue.renew(lease)
    driver.answer(lease)
    assert (driver.latest_run(ada, number).reason, used(portal, ada)) == ("cancelled", cost)


@pytest.mark.slow
def test_cancelling_kills_the_script_and_its_children(sandboxed, challenge, hub, tmp_path):
    hub.push("ada/vqa", script("import subprocess; subprocess.run(['sleep', '987'], start_new_session=True)"))
    with Served(["serve", challenge.folder], tmp_path / "log", env=hub.environment) as server:
        client, portal = server.client("ada"), psutil.Process(server.process.pid)
        number = client.post("/api/v1/submissions", json={"task": 1, "repo": "ada/vqa"}).json()["submission"]
        (sleeper,) = until(lambda: named(portal, "sleep"))
        family = [sleeper, sleeper.parent()]
        assert client.post(f"/api/v1/submissions/{number}/cancel").status_code == 200
        until(lambda: not any(map(is_alive, family)), 15)


def test_a_pause_accepts_submissions_and_starts_none(portal, driver, ada, chair):
    pause(portal, chair, is_paused=True)
    driver.submit(ada)
    assert driver.queue.lease("runner") is None
    pause(portal, chair, is_paused=False)
    assert driver.queue.lease("runner")


def test_a_disqualified_team_is_told_why(portal, driver, ada, chair):
    disqualify(portal, chair, ada.team_id, reason="A second account")
    with pytest.raises(NotAllowed, match="A second account"):
        driver.submit(ada)
