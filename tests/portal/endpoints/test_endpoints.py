"""A model behind an API as an entrant."""

import json
import logging

import pytest

from evaluator.errors import Reason
from portal.leaderboard.final_runs import queue_final_runs
from tests.support.challenges import HIDDEN_QUESTION, WITH_PUBLIC, large_challenge, small_challenge
from tests.support.endpoints import KEY, VERSION, StandInEndpoint, take_endpoints_steps
from tests.support.models import STANDING, TAKES_MODELS
from tests.support.portals import leaderboard, preview
from tests.support.servers import Served, last_run, until
from tests.support.web import Site

ROUTE = "/api/v1/admin/tasks/1/endpoints"
PRICED = {"price_in": 10, "price_out": 100, "budget_usd": 5}


@pytest.fixture
def challenge(tmp_path, request):
    task = TAKES_MODELS + "control_rows = false\n" + getattr(request, "param", "")
    return small_challenge(tmp_path / "challenge", top=STANDING, task=task)


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setenv("MEDVQA_ENDPOINT_KEY_LAB", KEY)
    with StandInEndpoint() as endpoint:
        yield endpoint


def form(endpoint, **changes):
    usual = {"name": "VLM", "url": endpoint.url, "model": "vlm", "key_variable": "MEDVQA_ENDPOINT_KEY_LAB"}
    return usual | {"may_get_public": True, "accepts_cost": True} | changes


@pytest.fixture
def site(portal):
    return Site(portal)


@pytest.fixture
def add(site, endpoint):
    return lambda **changes: site.client("chair").post(ROUTE, json=form(endpoint, **changes))


@pytest.fixture
def work(portal, driver):
    """Takes all steps that are due, and returns the latest run."""

    def run(submission=1):
        queue_final_runs(portal)
        take_endpoints_steps(driver)
        return driver.latest_run(driver.user("chair"), submission)

    return run


def hidden_rows_sent(endpoint):
    return len(
        {json.dumps(request["messages"]) for request in endpoint.requests if HIDDEN_QUESTION in str(request)}
    )


def test_the_cost_is_shown_first_and_only_the_sample_is_sent_for_that(add, endpoint, site):
    reply = add(**PRICED, accepts_cost=False)
    assert (reply.status_code, reply.json()["reason"]) == (409, "costs")
    assert "4 public rows" in reply.json()["detail"] and "about $0.04" in reply.json()["detail"]
    assert endpoint.requests and hidden_rows_sent(endpoint) == 0
    assert site.get("admin/submissions", "chair").json() == []


def test_it_is_ranked_as_through_an_api_with_its_version_and_refusals(
    add, work, endpoint, portal, driver, site
):
    endpoint.faults = ["yes", "yes", 429, 429, 429, 429, "refusal"]
    add().raise_for_status()
    assert driver.queue.lease("a runner") is None
    assert work().state == "scored"
    (row,) = leaderboard(portal).rows
    assert (row.team, row.rank, row.api_version, row.refusals) == ("VLM (API)", 1, VERSION, 1)
    site.leaderboards.refresh()
    page = site.client().get("/board/1").text
    assert all(words in page for words in ("through an API", VERSION, "refused 1 row", "2030-01-01"))
    assert not add().json()["is_new_run"]


@pytest.mark.parametrize(("is_allowed", "rows"), [(False, 4), (True, 11)])
def test_the_private_split_is_sent_only_where_that_was_allowed(
    add, work, driver, endpoint, portal, is_allowed, rows
):
    add(may_get_private=is_allowed).raise_for_status()
    work()
    driver.close()
    driver.portal.now.advance(minutes=1)
    final = work()
    assert (final.purpose, final.reason) == ("private", None if is_allowed else Reason.SPLIT_NOT_ALLOWED)
    assert hidden_rows_sent(endpoint) == rows
    assert (len(preview(portal).board.rows), preview(portal).waiting) == (int(is_allowed), ())


def test_a_task_that_later_adds_the_private_rows_to_every_run_sends_none(start_driver, challenge, endpoint):
    driver = start_driver(challenge)
    Site(driver.portal).client("chair").post(ROUTE, json=form(endpoint)).raise_for_status()
    driver.restart(TAKES_MODELS, TAKES_MODELS + WITH_PUBLIC)
    assert driver.queue.of_endpoints().lease("endpoints") is None
    assert driver.latest_run(driver.user("chair"), 1).reason == Reason.SPLIT_NOT_ALLOWED


@pytest.mark.parametrize("challenge", ["shard_rows = 2"], indirect=True)
def test_a_spent_budget_holds_the_run_and_nothing_is_paid_twice_once_it_is_raised(add, work, endpoint, site):
    add(**PRICED | {"budget_usd": 0.05}).raise_for_status()
    assert work().reason == Reason.BUDGET_SPENT
    assert 0.03 < endpoint.usd(10, 100) <= 0.05
    assert "Raise it under Results" in str(site.get("admin/health", "chair").json()["problems"])
    site.post("admin/submissions/1/budget", budget_usd=1).raise_for_status()
    assert work().state == "scored"
    assert len(endpoint.paid) == len(set(endpoint.paid)) == 6
    (listed,) = site.get("admin/tasks/1/endpoints", "chair").json()
    actions = [line["action"] for line in site.get("admin/audit-log", "chair").json()]
    assert {"rows sent to an endpoint", "budget set"} <= set(actions)
    assert listed["spent_usd"] == pytest.approx(endpoint.usd(10, 100))


def test_an_outage_is_waited_out(add, work, endpoint, clock):
    add().raise_for_status()
    endpoint.reply = lambda prompt: 503 if HIDDEN_QUESTION in prompt else "yes"
    assert work().reason == Reason.ENDPOINT_UNAVAILABLE
    endpoint.reply = lambda prompt: "yes"
    clock.advance(minutes=5)
    assert work().state == "scored"


@pytest.mark.parametrize("status", [400, 403, 500])
def test_neither_the_key_nor_a_hidden_row_is_in_any_log_page_or_file(
    add, work, endpoint, site, portal, caplog, status
):
    caplog.set_level(logging.INFO)
    add().raise_for_status()
    endpoint.reply = lambda prompt: status if HIDDEN_QUESTION in prompt else "yes"
    run = work()
    assert run.reason in (Reason.ENDPOINT_REFUSED, Reason.ENDPOINT_UNAVAILABLE) and str(status) in run.message
    chair = site.client("chair")
    paths = ["/api/v1/runs/1/log", "/api/v1/runs/1/hidden-log", "/api/v1/admin/health", ROUTE, "/board/1"]
    paths += ["/panes/submissions", "/panes/results?task=1", "/panes/audit-log", "/api/v1/challenge"]
    stored = [
        path.read_bytes().decode("latin-1") for path in portal.database.path.parent.glob("portal.sqlite*")
    ]
    seen = [caplog.text, *stored, *(chair.get(path).raise_for_status().text for path in paths)]
    assert [text for text in seen if KEY in text or HIDDEN_QUESTION in text] == []


def test_a_key_that_the_endpoint_quotes_is_not_shown(add, monkeypatch):
    monkeypatch.setenv("MEDVQA_ENDPOINT_KEY_LAB", "sk-canary-that-is-wrong")
    detail = add(accepts_cost=False).json()["detail"]
    assert "401" in detail and "canary" not in detail


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"key_variable": "HF_TOKEN"}, "begins with MEDVQA_ENDPOINT_KEY"),
        ({"key_variable": KEY}, "and not the key"),
        ({"key_variable": "MEDVQA_ENDPOINT_KEY_OTHER"}, "Set MEDVQA_ENDPOINT_KEY_OTHER on the portal"),
        ({"url": f"http://127.0.0.1:1/v1?key={KEY}"}, "must hold no key"),
        ({"url": f"http://user:{KEY}@127.0.0.1:1/v1"}, "must hold no key"),
        ({"url": "file:///v1"}, "give an address"),
        ({"price_in": 1}, "needs a budget"),
        ({"may_get_public": False}, "you must allow that"),
    ],
)
def test_an_endpoint_that_is_set_up_wrongly_is_refused_and_sent_nothing(add, endpoint, changes, words):
    reply = add(**changes)
    assert reply.is_client_error and words in reply.text and KEY not in reply.text
    assert endpoint.requests == []


def test_only_organizers_add_one(site, endpoint):
    assert site.client("ada").post(ROUTE, json=form(endpoint, accepts_cost=False)).status_code == 403
    assert endpoint.requests == []


@pytest.mark.slow
def test_a_portal_that_is_killed_half_way_goes_on_and_pays_for_no_row_twice(endpoint, hub, tmp_path):
    task = TAKES_MODELS + "control_rows = false"
    folder = large_challenge(tmp_path / "large", images=20, top=STANDING, task=task).folder
    env = hub.environment | {"MEDVQA_ORGANIZERS": "chair", "MEDVQA_WORKER": "false"}
    endpoint.stall_after = 25
    with Served(["serve", folder], tmp_path / "log", env=env) as server:
        number = server.client("chair").post(ROUTE, json=form(endpoint, **PRICED)).json()["submission"]
        # Each of its four threads has stored a reply before it asks again.
        until(lambda: len(endpoint.requests) == 29)
        server.kill()
    endpoint.stall_after = None
    with Served(["serve", folder], tmp_path / "log", env=env) as server:
        chair = server.client("chair")
        until(lambda: last_run(chair, number)["state"] == "scored")
        assert until(server.board)[0]["scores"]["accuracy"] == 1
    assert len(endpoint.paid) == len(set(endpoint.paid)) == 2 + 60
