from concurrent.futures import ThreadPoolExecutor

import pytest

from evaluator.errors import Failed, FailedBefore, Failure, InputError, Reason
from evaluator.running.job import Outcome, Progress, Stage
from portal.submissions.history import own_submissions
from portal.submissions.intake import submit_repo
from portal.submissions.late_checks import check_waiting
from portal.submissions.medvqa015 import add_draft, own_drafts
from portal.submissions.reruns import refund
from tests.support.challenges import small_challenge
from tests.support.repos import STARTER
from tests.support.web import Site


@pytest.fixture
def challenge(request, tmp_path):
    return small_challenge(tmp_path / "challenge", task=getattr(request, "param", "limits.repo_mb = 1"))


@pytest.fixture
def ada(driver):
    return driver.user("ada", "Lab")


@pytest.mark.parametrize(
    ("repo", "revision", "reason", "words"),
    [
        ("ada/absent", "", Reason.REPO_NOT_FOUND, "Check the spelling"),
        ("ada/private", "", Reason.REPO_NOT_FOUND, "private"),
        ("ada/ungranted", "", Reason.NO_ACCESS, "`organizer-bot` has no access"),
        ("ada/good", "v9", Reason.REVISION_NOT_FOUND, "no revision v9"),
        ("ada/nested", "", Reason.SCRIPT_MISSING, "There is src/submission_task1.py"),
        ("ada/large", "", Reason.REPO_TOO_LARGE, "limit is 1 MB"),
        ("bob/good", "", Reason.NOT_OWNER, "belongs to bob"),
        ("ada/moved", "", Reason.NOT_OWNER, "belongs to bob"),
    ],
)
def test_a_refusal_names_the_cause_and_stores_nothing(portal, hub, ada, repo, revision, reason, words):
    hub.push("ada/good", STARTER)
    hub.push("bob/good", STARTER)
    hub.push("ada/moved", STARTER, id="bob/moved")
    hub.push("ada/private", STARTER, private=True)
    hub.push("ada/ungranted", STARTER, gated=True, granted=False)
    hub.push("ada/nested", {"src/submission_task1.py": ""})
    hub.push("ada/large", STARTER | {"weights": bytes(2 << 20)})
    portal.hub.identify()
    with pytest.raises(Failed, match=words) as refusal:
        submit_repo(portal, ada, task=1, repo=repo, revision=revision)
    assert refusal.value.failure.reason == reason
    assert own_submissions(portal, ada) == []
    assert not any("bob/good" in path for path, _ in hub.requests)


def test_the_commit_is_pinned_when_it_is_submitted(portal, driver, hub, ada):
    first = hub.push("ada/Model", STARTER, gated=True)
    submit_repo(portal, ada, task=1, repo="https://huggingface.co/ADA/model")
    hub.push("ada/Model", STARTER | {"later": "x"})
    job = driver.queue.lease("runner").job
    assert (job.repo_id, job.commit) == ("ada/Model", first)


def test_the_same_commit_at_once_is_one_submission_with_one_run(portal, hub, ada):
    hub.push("ada/model", STARTER)
    with ThreadPoolExecutor(8) as pool:
        receipts = list(pool.map(lambda _: submit_repo(portal, ada, task=1, repo="ada/model"), range(8)))
    assert sum(receipt.is_new_run for receipt in receipts) == 1
    assert [len(submission.runs) for submission in own_submissions(portal, ada)] == [1]


def test_a_failed_commit_submitted_again_adds_a_run(portal, driver, ada):
    first = driver.submit(ada, STARTER)
    crashed = Outcome(progress=Progress(stage=Stage.REHEARSE), failure=Failure(reason=Reason.CRASHED))
    driver.queue.complete(driver.queue.lease("runner"), crashed, None)
    assert driver.submit(ada, STARTER) == first
    assert [run.state for run in own_submissions(portal, ada)[0].runs] == ["failed", "queued"]


@pytest.fixture
def charged(driver, hub, ada):
    """A commit that has crashed on the hidden rows, as submission 1."""
    commit = hub.push("ada/model", STARTER)
    submit_repo(driver.portal, ada, task=1, repo="ada/model")
    failure = Failure(reason=Reason.CRASHED, detail="CANARY-HIDDEN")
    driver.queue.progress(lease := driver.queue.lease("runner"), progress := Progress(stage=Stage.RUN))
    driver.queue.complete(lease, Outcome(progress=progress, failure=failure), None)
    return commit


def states(portal, ada):
    return [[run.state for run in one.runs] for one in reversed(own_submissions(portal, ada))]


def test_a_failure_that_used_a_run_is_charged_again_only_if_the_team_says_so(portal, ada, charged):
    words = f"{charged[:7]} failed as submission 1, which used a run. The script ended with an error. Running"
    with pytest.raises(FailedBefore, match=words):
        submit_repo(portal, ada, task=1, repo="ada/model")
    assert states(portal, ada) == [["failed"]]
    for _ in range(2):
        submit_repo(portal, ada, task=1, repo="ada/model", again=True)
    assert states(portal, ada) == [["failed", "queued"]]


def test_nobody_is_asked_about_a_refunded_run(portal, driver, ada, charged):
    refund(portal, driver.user("chair"), 1)
    assert submit_repo(portal, ada, task=1, repo="ada/model").is_new_run


@pytest.mark.parametrize("challenge", ["quota.total = 1"], indirect=True)
def test_nobody_is_asked_who_has_no_run_left(portal, ada, charged):
    with pytest.raises(InputError, match="has used all 1 runs"):
        submit_repo(portal, ada, task=1, repo="ada/model")


def test_the_api_and_drafts_tell_this_refusal_apart_and_take_again(portal, ada, charged):
    client, entry = Site(portal).client("ada"), {"task": 1, "repo": "ada/model"}
    add_draft(portal, file_name="ada-_-_-1-_-_-task1.json", repo="ada/model")
    for reply in (client.post("/api/v1/submissions", json=entry), client.post("/api/v1/drafts/1/confirm")):
        assert (reply.status_code, reply.json()["reason"]) == (409, "failed_before")
    assert len(own_drafts(portal, ada)) == 1
    assert client.post("/api/v1/drafts/1/confirm", json={"again": True}).json()["is_new_run"]


@pytest.mark.parametrize("answers", [[False], [True], [False, True]])
def test_a_commit_that_is_known_late_is_charged_again_only_if_the_team_said_so(
    portal, driver, hub, ada, clock, charged, answers
):
    hub.outage = 503
    with pytest.raises(FailedBefore):
        submit_repo(portal, ada, task=1, repo="ada/model", revision=charged)
    for again in answers:
        submit_repo(portal, ada, task=1, repo="ada/model", again=again)
    hub.outage = None
    clock.advance(minutes=1)
    check_waiting(portal)
    assert states(portal, ada) == [["failed", "queued"] if again else ["failed"], ["failed"]]
    late = driver.latest_run(ada, 2)
    assert (late.reason, late.uses_quota, late.is_failed_rehearsal) == ("duplicate", False, False)
    assert ("which used a run. The script ended with an error. This did not" in late.message) != again


def test_an_organizations_repo_counts_for_one_team(portal, driver, hub, ada):
    hub.push("lab/model", STARTER)
    submit_repo(portal, ada, task=1, repo="lab/model")
    hub.push("lab/model", STARTER | {"later": "x"})
    with pytest.raises(Failed, match="one team only"):
        submit_repo(portal, driver.user("bob", "lab"), task=1, repo="LAB/model")


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_submission_during_an_outage_is_kept_and_checked_later(portal, driver, hub, ada, clock, status):
    commit = hub.push("ada/model", STARTER)
    hub.outage = status
    receipts = [submit_repo(portal, ada, task=1, repo="ada/model") for _ in range(2)]
    assert [(receipt.submission, receipt.commit) for receipt in receipts] == [(1, None), (1, None)]
    clock.advance(minutes=1)
    check_waiting(portal)
    run = driver.latest_run(ada, 1)
    assert (run.state, run.reason, run.fault) == ("checking", "hub_unavailable", "platform")
    hub.outage = None
    clock.advance(minutes=1)
    check_waiting(portal)
    assert driver.queue.lease("runner").job.commit == commit


def test_a_late_check_can_still_refuse_or_find_a_duplicate(portal, driver, hub, ada, clock):
    driver.submit(ada)
    hub.outage = 503
    late = [submit_repo(portal, ada, task=1, repo=repo).submission for repo in ("ada/model", "ada/absent")]
    hub.outage = None
    clock.advance(minutes=1)
    check_waiting(portal)
    assert [driver.latest_run(ada, number).reason for number in late] == ["duplicate", "repo_not_found"]
