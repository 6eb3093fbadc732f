"""Jobs on rented machines, through the Hub's real client."""

import os
import threading
import time
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial

import pytest
from huggingface_hub import constants

from evaluator.errors import Failed, InputError, Reason
from evaluator.pipeline import describe_needs
from evaluator.running.places.hosted import vm
from evaluator.running.places.hosted.vm import Bill, Vm, machine_failures
from evaluator.running.sandboxes.other_user import unreachable_hosts
from evaluator.running.worker import Worker
from portal.hosting import check_hosting, hosted_place, paying_account
from portal.queue.costs import add_costs
from portal.queue.health import problems
from portal.scoring.trajectories import trajectory_lines
from portal.settings import Settings
from portal.submissions.history import run_log
from tests.support.challenges import HIDDEN_ANSWER, HIDDEN_QUESTION, small_challenge
from tests.support.hosting import HostingHub
from tests.support.hub import TOKEN
from tests.support.images import PAINTER, add_image_task
from tests.support.needs import need
from tests.support.portals import CHAIR
from tests.support.repos import script
from tests.support.servers import Runner, Served, free_port, last_run, medvqa, runner_key, submit, until
from tests.support.tools import (
    CODE_CANARY,
    HIDDEN_RESULT,
    TOOLS,
    assert_nothing_was_found,
    searching_script,
    tool_challenge,
)

pytestmark = pytest.mark.slow
PROBE = """
    from urllib.request import urlopen
    reached = []
    for name, attempt in {
        "hub": lambda: urlopen(os.environ["HF_ENDPOINT"] + "/.well-known/openid-configuration", timeout=2),
        "server's secret": lambda: open("/proc/1/environ").read(),
        "our tools": lambda: open("/medvqa/code/evaluator/errors.py", "a"),
    }.items():
        try:
            attempt()
            reached.append(name)
        except OSError:
            pass
    print("REACHED", reached, "SBX_TOKEN" in os.environ, Path("maker/shared/weights").read_text())
    if hidden:
        print(rows[0]["question"], (Path.home() / "cached").read_text())
    (Path.home() / "cached").write_text("from the rehearsal")
"""


@contextmanager
def rented(account, hosts, bill, stop):
    machine = Vm.rent(account, hosts)
    machine.begin_job(bill, stop)
    try:
        with machine_failures(bill, stop):
            yield machine
    finally:
        machine.end()


@pytest.fixture
def hub(sandboxed, tmp_path, monkeypatch):
    need(os.geteuid() == 0, "the stand-in's machines need root")
    with HostingHub(tmp_path / "machines") as hub:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        yield hub


@pytest.fixture
def settings(hub):
    return Settings(hosted="cpu-upgrade", hosted_token=hub.payer, hosted_budget_usd=5)


@pytest.fixture
def worker_with(driver, hub, tmp_path):
    """Its workers end before the stand-in does, or a late call would go to the real Hub."""
    workers = []

    def make(settings):
        needs = describe_needs(driver.portal.challenge)
        whose = {"portal": "portal", "runner": "rented", "add_costs": partial(add_costs, driver.portal)}
        place = hosted_place(settings, driver.portal.hub, tmp_path, needs, **whose)
        workers.append(Worker("rented", driver.queue, place))
        return workers[-1]

    yield make
    for worker in workers:
        worker.close()


def test_a_hosted_runner_keeps_the_promises_and_leaves_no_machine_after_a_crash(hub, tmp_path):
    challenge = small_challenge(tmp_path / "challenge", top='shared_models = ["maker/shared"]')
    hub.push("maker/shared", {"weights": "shared weights"}, gated=True)
    hub.push("ada/model", script(PROBE), gated=True)
    env = hub.environment | {
        "MEDVQA_WORKER": "false",
        "MEDVQA_ORGANIZERS": "chair",
        "MEDVQA_LEASE_SECONDS": "3",
    }
    with Served(["serve", challenge.folder], tmp_path / "log", env=env) as server:
        chair, ada = server.client("chair"), server.client("ada")
        own, flags = hub.environment | {"MEDVQA_HOSTED_TOKEN": hub.payer}, ["--hosted", "cpu-upgrade"]
        key, number = runner_key(chair), submit(ada, "ada/model")
        assert "--budget_usd" in medvqa("runner", "--portal", server.url, *flags, env=own).stderr
        with Runner(server.url, key, tmp_path / "runner", *flags, "--budget_usd=9", env=own) as first:
            (left,) = until(lambda: hub.running)
            first.kill()
        with Runner(server.url, key, tmp_path / "runner", *flags, "--budget_usd=9", env=own):
            until(lambda: left.finished)
            until(lambda: last_run(ada, number)["state"] in ("scored", "failed"), 240)
            run = last_run(chair, number)
            assert last_run(ada, number)["record"]["cost_usd"] is None
            log, hidden = (
                chair.get(f"/api/v1/runs/{run['id']}/{name}").text for name in ("log", "hidden-log")
            )
            assert run["state"] == "scored", log + hidden
            until(lambda: "spent $0.0" in chair.get("/api/v1/admin/health").json()["runners"][0]["note"])
    assert "REACHED ['hub'] False shared weights" in log and HIDDEN_QUESTION not in log
    assert "REACHED [] False shared weights" in hidden and f"{HIDDEN_QUESTION}" in hidden
    assert "from the rehearsal" in hidden
    _, online, offline = hub.machines
    assert (hub.running, offline.network, run["record"]["cost_usd"] >= 0.02) == ([], "none", True)
    assert hub.url.removeprefix("http://") in online.network["allow"]
    assert (online.holds(HIDDEN_QUESTION), offline.holds(HIDDEN_QUESTION)) == (False, True)
    for secret in (HIDDEN_ANSWER, TOKEN, hub.payer, key):
        assert not any(one.holds(secret) or secret in str(one.spec) for one in hub.machines)


def test_on_rented_machines_script_and_tools_each_get_only_what_is_theirs(hub, start_driver, tmp_path):
    tools = f"import six\n{TOOLS}\nprint('{CODE_CANARY}')"
    driver = start_driver(tool_challenge(tmp_path / "c", tools, files={"requirements.txt": "six"}))
    ada, port = driver.user("ada"), int(hub.url.rpartition(":")[2])
    files = searching_script(reach=[{"port": port}, {"path": "data.json"}])
    files["submission_task1.py"] += """
six = list(Path("/medvqa/runner").glob("*/bases/*/env/lib/*/site-packages/six.py"))
print("CAN CHANGE", sum(os.access(path, os.W_OK) for own in six for path in (own, *own.parents)), len(six))
"""
    number = driver.submit(ada, files)
    settings = Settings(hosted="cpu-upgrade", hosted_token=hub.payer, hosted_budget_usd=5)
    whose = {"portal": "portal", "runner": "rented", "add_costs": partial(add_costs, driver.portal)}
    place = hosted_place(
        settings, driver.portal.hub, tmp_path, describe_needs(driver.portal.challenge), **whose
    )
    with closing(Worker("rented", driver.queue, place)) as worker:
        worker.poll()
        until(lambda: worker.is_idle, 240)
    driver.scoring.score_waiting()
    run, chair = driver.latest_run(ada, number), driver.user("chair")
    log, hidden = (run_log(driver.portal, chair, run.id, hidden=hidden) for hidden in (False, True))
    assert run.state == "scored", log + hidden
    for text in (log, hidden):
        assert_nothing_was_found(text)
        assert "TOOLS REACH [False, '7b227361']" in text and "CAN CHANGE 0 1" in text
    assert all(canary in hidden and canary not in log for canary in (HIDDEN_RESULT, CODE_CANARY))
    calls = [
        "".join(trajectory_lines(driver.portal, chair, run.id, hidden=hidden)) for hidden in (False, True)
    ]
    assert [HIDDEN_RESULT in text for text in calls] == [False, True] and "published" in calls[0]


@pytest.mark.heavy
def test_a_portal_without_a_sandbox_rents_machines_itself_for_an_image_task(hub, tmp_path):
    challenge = add_image_task(small_challenge(tmp_path / "challenge"))
    hub.push("ada/painter", {"submission_task2.py": PAINTER}, gated=True)
    env = hub.environment | {
        "MEDVQA_HOSTED": "cpu-upgrade",
        "MEDVQA_HOSTED_TOKEN": hub.payer,
        "MEDVQA_HOSTED_BUDGET_USD": "9",
        "MEDVQA_SANDBOX": "docker",
        "DOCKER_HOST": f"unix://{tmp_path}/none",
    }
    with Served(["serve", challenge.folder], tmp_path / "log", env=env) as server:
        number = submit(ada := server.client("ada"), "ada/painter", task=2)
        until(lambda: last_run(ada, number)["state"] in ("scored", "failed"), 240)
        assert last_run(ada, number)["state"] == "scored", last_run(ada, number)
    assert (len(hub.machines), hub.running) == (2, [])


def test_no_hidden_input_goes_into_a_machine_whose_network_is_open(driver, hub, settings, worker_with):
    hub.applies_policy, ada = False, driver.user("ada")
    submission, worker = driver.submit(ada), worker_with(settings)
    worker.poll()
    until(lambda: worker.is_idle, 240)
    run = driver.latest_run(ada, submission)
    assert (run.state, run.reason) == ("queued", Reason.MACHINE_UNFIT), run_log(driver.portal, ada, run.id)
    until(lambda: "could connect to 127.0.0.1" in str(problems(driver.portal, CHAIR)))
    assert (len(hub.machines), hub.running) == (2, [])
    assert not any(machine.holds(HIDDEN_QUESTION) for machine in hub.machines)


def test_no_job_starts_that_the_budget_could_not_pay_to_its_end(driver, hub, settings, worker_with):
    earlier = paying_account(
        settings, portal="portal", runner="earlier", add_costs=partial(add_costs, driver.portal)
    )
    with rented(earlier, None, Bill(60), threading.Event()):
        hub.machines[0].started -= timedelta(minutes=299.5)
    earlier.settle()
    submission = driver.submit(ada := driver.user("ada"))
    worker_with(settings).poll()
    assert "spent $3.00 of $5.00" in problems(driver.portal, CHAIR)[0]
    assert (len(hub.machines), driver.latest_run(ada, submission).state) == (1, "queued")


def test_a_machine_counts_though_its_runner_is_stopped_or_killed_before_it_settles(portal, hub, settings):
    def restarted():
        return paying_account(
            settings, portal="portal", runner="rented", add_costs=partial(add_costs, portal)
        )

    with rented(restarted(), None, Bill(60), threading.Event()):
        pass
    assert restarted().settle() == pytest.approx(0.01)
    killed = restarted()
    with rented(killed, None, Bill(60), threading.Event()):
        killed.add_costs = lambda costs: 0
        hub.machines[1].started -= timedelta(minutes=9.5)
        assert (restarted().settle(), hub.running) == (pytest.approx(0.11), [])
    assert restarted().settle() == pytest.approx(0.11)


def test_a_flavor_with_less_memory_than_scripts_may_use_gets_no_job(driver, settings, worker_with):
    driver.submit(driver.user("ada"))
    worker_with(settings.with_hosting("t4-small", 99)).poll()
    assert "lower limits.memory_mb from 16,000 to 12,750" in problems(driver.portal, CHAIR)[0]


def test_a_listed_host_that_a_machine_cannot_reach_is_not_the_teams_fault(hub):
    closed, open_ = f"127.0.0.1:{free_port()}", hub.url.removeprefix("http://")
    said = f"Failed to fetch http://{closed}/simple, http://{open_}/ and https://unlisted.invalid/a"
    assert unreachable_hosts(said, [closed, open_]) == [closed]


def test_an_empty_balance_holds_the_queue_in_the_hubs_words(driver, hub, settings, worker_with):
    hub.has_credit, submission = False, driver.submit(ada := driver.user("ada"))
    (worker := worker_with(settings)).poll()
    until(lambda: worker.is_idle)
    assert "The credit balance is too low" in problems(driver.portal, CHAIR)[0]
    run = driver.latest_run(ada, submission)
    assert (run.state, "balance" in run.message + run_log(driver.portal, ada, run.id)) == ("queued", False)


@pytest.mark.parametrize("reason", [Reason.INTERRUPTED, Reason.PLATFORM_ERROR])
def test_a_machine_ends_when_its_job_is_stopped_or_overdrawn(hub, settings, reason):
    stop, bill = threading.Event(), Bill(0.5 if reason == Reason.PLATFORM_ERROR else 60)
    if reason == Reason.INTERRUPTED:
        threading.Timer(0.5, stop.set).start()
    with pytest.raises(Failed) as caught, rented(paying_account(settings), None, bill, stop) as machine:
        machine.run(["sleep", "60"])
    assert (caught.value.failure.reason, hub.running) == (reason, [])


def test_a_machine_lives_only_while_its_runner_calls(hub, settings, monkeypatch):
    hub.idle_seconds = 1.5
    monkeypatch.setattr(vm, "_CALL_SECONDS", 0.1)
    with rented(paying_account(settings), None, Bill(60), threading.Event()):
        time.sleep(2)
        assert hub.running
        monkeypatch.setattr(vm, "_CALL_SECONDS", 60)
        until(lambda: not hub.running, 10)


def test_dropped_replies_and_a_gpu_that_does_not_come_cost_no_second_rehearsal(
    start_driver, hub, settings, tmp_path, clock, monkeypatch
):
    monkeypatch.setattr("evaluator.running.places.hosted.place._SETTLE_SECONDS", 0)
    driver = start_driver(small_challenge(tmp_path / "sharded", task="shard_rows = 2"))
    whose = {"portal": "portal", "runner": "rented", "add_costs": partial(add_costs, driver.portal)}
    one_slot, needs = settings.with_hosting("", 50, 1), describe_needs(driver.portal.challenge)
    worker = Worker(
        "rented", driver.queue, hosted_place(one_slot, driver.portal.hub, tmp_path, needs, **whose)
    )
    hub.drops_every, hub.failed_starts = 5, [False, True]
    submission = driver.submit(ada := driver.user("ada"))
    with closing(worker):
        for _ in range(3):
            clock.advance(minutes=5)
            worker.poll()
            until(lambda: worker.is_idle and not time.sleep(0.3) and worker.is_idle, 240)
    driver.scoring.score_waiting()
    run = driver.latest_run(chair := driver.user("chair"), submission)
    assert run.state == "scored", run_log(driver.portal, chair, run.id, hidden=True)
    online, offline = hub.machines
    assert (hub.failed_starts, hub.running, offline.network) == ([], [], "none")
    assert "cas-server.xethub-eu.hf.co" in online.network["allow"]
    assert not online.holds(HIDDEN_QUESTION) and HIDDEN_QUESTION not in run_log(driver.portal, ada, run.id)


def test_a_token_that_may_only_list_jobs_is_refused_before_anything_is_rented(hub, settings):
    with_hub = settings.model_copy(update={"hf_endpoint": hub.url})
    assert "an hour" in check_hosting(with_hub)
    hub.scoped[hub.payer][2].remove("job.write")
    with pytest.raises(InputError, match="may not start Jobs for payer"):
        check_hosting(with_hub)
