import shutil
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

from evaluator.errors import Failed, Reason
from evaluator.limits import Limits
from evaluator.running.environments.installer import Torch
from evaluator.running.log import Log
from evaluator.running.places.slurm import _NEVER_STARTS, Slurm, _state
from evaluator.running.sandboxes.command import Command
from tests.support.gpus import card, nvidia_smi
from tests.support.repos import script, write_folder
from tests.support.servers import Runner, Served, last_run, runner_key, submit, until
from tests.support.slurm import slurm_cluster
from tests.support.tools import HIDDEN_RESULT, assert_nothing_was_found, searching_script, tool_challenge

pytestmark = pytest.mark.slow
SHOW = "print('SEES', [path.name for path in Path('/dev').glob('nvidia*')])\n"


def test_slurm_scores_on_two_gpus_and_survives_a_cancel_a_preemption_and_a_restart(
    sandboxed, challenge, hub, tmp_path
):
    settings = hub.environment | {
        "MEDVQA_WORKER": "false",
        "MEDVQA_ORGANIZERS": "chair",
        "MEDVQA_LEASE_SECONDS": "6",
    }
    with (
        slurm_cluster() as (env, ask),
        Served(["serve", challenge.folder], tmp_path / "log", env=settings) as server,
    ):
        chair = server.client("chair")
        key, env = runner_key(chair), hub.environment | env | {"MEDVQA_SLURM_PARTITION": "gpus"}

        def runner(*flags):
            return Runner(server.url, key, tmp_path / "runner", "--slurm", *flags, env=env)

        def enter(name, body):
            hub.push(f"{name}/model", script(SHOW + body))
            return submit(server.client(name), f"{name}/model")

        def log(number, kind="log"):
            return chair.get(f"/api/v1/runs/{last_run(chair, number)['id']}/{kind}").text

        def jobs():
            return ask("squeue", "--all", "--noheader", "--format=%i").split()

        with runner() as first:
            endless = enter("ada", "time.sleep(900)")
            until(lambda: "SEES ['nvidia0']" in log(endless))
            (taken,) = jobs()
            quick = enter("bob", "")
            until(lambda: last_run(chair, quick)["state"] == "scored")
            assert "SEES ['nvidia1']" in log(quick, "hidden-log")
            assert last_run(chair, quick)["record"]["device"] == "Card 1"

            # Slurm lists a job for a moment after it has left its result.
            until(lambda: jobs() == [taken])

            # A pre-emption ends the job from outside.
            ask("scancel", taken)
            until(lambda: jobs() not in ([], [taken]) and "SEES" in log(endless))
            assert last_run(chair, endless)["state"] == "running"
            (orphan,) = until(lambda: [job for job in jobs() if job != taken])
            first.kill()

        with runner("--offline_nodes"):
            assert orphan not in jobs()
            chair.post(f"/api/v1/submissions/{endless}/cancel")
            offline = enter("eve", "time.sleep(900 * hidden)")
            until(lambda: "SEES ['nvidia0']" in log(offline, "hidden-log"))
            assert "SEES []" in log(offline)
            chair.post(f"/api/v1/submissions/{offline}/cancel")
            until(lambda: not jobs(), 30)
        assert last_run(chair, offline)["reason"] == "cancelled"


def test_a_runner_fetches_the_tools_and_each_shard_has_them_on_its_node(sandboxed, hub, tmp_path):
    challenge = tool_challenge(
        tmp_path / "challenge", task="shard_rows = 2", files={"in depth/é #1?.txt": "odd"}
    )
    settings = hub.environment | {"MEDVQA_WORKER": "false", "MEDVQA_ORGANIZERS": "chair"}
    files = searching_script(
        extra=[sandboxed.folder, challenge.folder], reach=[{"path": "in depth/é #1?.txt"}]
    )
    hub.push("ada/model", files)
    with (
        slurm_cluster() as (env, _),
        Served(["serve", challenge.folder], tmp_path / "log", env=settings) as server,
    ):
        chair, env = server.client("chair"), hub.environment | env | {"MEDVQA_SLURM_PARTITION": "gpus"}
        with Runner(server.url, runner_key(chair), tmp_path / "runner", "--slurm", env=env):
            number = submit(server.client("ada"), "ada/model")
            until(lambda: last_run(chair, number)["state"] in ("scored", "failed"), 180)
        run = last_run(chair, number)
        log, hidden, calls = (
            chair.get(f"/api/v1/runs/{run['id']}/{name}").text
            for name in ("log", "hidden-log", "hidden-trajectory")
        )
    assert run["state"] == "scored", log + hidden
    assert_nothing_was_found(log)
    assert hidden.count("FOUND []") == hidden.count("TOOLS REACH ['6f6464']") == 2
    assert len(calls.splitlines()) == 4 and HIDDEN_RESULT in calls and HIDDEN_RESULT not in log


def test_a_job_that_the_partition_would_never_start_is_the_platforms_fault(tmp_path, monkeypatch):
    with slurm_cluster() as (env, ask):
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        ask("scontrol", "update", "PartitionName=gpus", "MaxTime=1")
        command = Command(["true"], cwd=tmp_path, tmp=tmp_path, seconds=600, limits=Limits())
        with pytest.raises(Failed, match="never start it: PartitionTimeLimit") as caught:
            Slurm(tmp_path, partition="gpus").run(command, Log(1000), threading.Event())
        assert caught.value.failure.reason == Reason.PLATFORM_ERROR
        until(lambda: not ask("squeue", "--all", "--noheader"), 30)


@pytest.fixture
def cluster(monkeypatch):
    with slurm_cluster() as (env, ask):
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("evaluator.running.places.slurm._ASK_SECONDS", 0.2)
        yield Path(env["SLURM_CONF"]).parent, ask


def test_a_job_in_a_hidden_partition_waits_for_nodes_that_are_down(cluster, sandboxed, tmp_path):
    folder, ask = cluster
    # Root sees every partition, so this gives it an ordinary user's view.
    view = f"""#!/bin/sh\ncase "$*" in *--all*) exec {shutil.which("squeue")} "$@";; esac"""
    write_folder(folder, {"bin/squeue": view}).joinpath("bin/squeue").chmod(0o755)
    ask("scontrol", "update", "NodeName=localhost", "State=DRAIN", "Reason=repairs")
    slurm, tmp = Slurm(tmp_path, partition="gpus", gpus=0), sandboxed.sandbox.make_writable(tmp_path / "tmp")
    command = Command(["/bin/true"], cwd=Path("/"), tmp=tmp, seconds=60, limits=Limits())
    with ThreadPoolExecutor() as pool:
        running = pool.submit(slurm.run, command, Log(1000), threading.Event())
        (job,) = until(lambda: ask("squeue", "--all", "--noheader", "--format=%i").split())
        assert _state(job) != "GONE"
        assert not _NEVER_STARTS.fullmatch("PartitionNodeLimit") and wait([running], 1).not_done
        ask("scontrol", "update", "NodeName=localhost", "State=RESUME")
        assert running.result().status == 0


def test_a_node_whose_gpu_fails_asks_for_another_torch_and_is_then_left_out(cluster, sandboxed, tmp_path):
    nvidia_smi(cluster[0] / "bin", card("old", 0), card("old", 1), cuda="12.2")
    (python := tmp_path / "env/bin/python").parent.mkdir(parents=True)
    python.write_text("#!/bin/sh\necho 'RuntimeError: the driver is too old'; exit 1")
    python.chmod(0o755)
    slurm, reasons = Slurm(tmp_path, partition="gpus"), []
    command = Command(["/bin/true"], cwd=tmp_path, tmp=tmp_path, seconds=60, limits=Limits())
    for _ in range(3):
        with pytest.raises(Failed) as caught:
            slurm.run(command, Log(1000), threading.Event(), Torch(tmp_path / "env", slurm.torch_backend))
        reasons.append((caught.value.failure.reason, slurm.torch_backend, "driver is too old" in slurm.note))
    unfit = Reason.MACHINE_UNFIT
    assert reasons == [(unfit, "cu126", False), (unfit, "cu126", True), (Reason.NO_MACHINE, "cu126", True)]
