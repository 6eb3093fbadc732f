import threading

import pytest

from evaluator.errors import Failed, Reason
from evaluator.limits import Limits
from evaluator.running.log import Log
from evaluator.running.places.slurm import Slurm
from evaluator.running.sandboxes.command import Command
from tests.support.repos import script
from tests.support.servers import Runner, Served, last_run, runner_key, submit, until
from tests.support.slurm import slurm_cluster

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
            return ask("squeue", "--noheader", "--format=%i").split()

        with runner() as first:
            endless = enter("ada", "time.sleep(900)")
            until(lambda: "SEES ['nvidia0']" in log(endless))
            quick = enter("bob", "")
            until(lambda: last_run(chair, quick)["state"] == "scored")
            assert "SEES ['nvidia1']" in log(quick, "hidden-log")
            assert last_run(chair, quick)["record"]["device"] == "Card 1"

            # A pre-emption ends the job from outside.
            (taken,) = jobs()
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


def test_a_job_that_the_partition_would_never_start_is_the_platforms_fault(tmp_path, monkeypatch):
    with slurm_cluster() as (env, ask):
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        ask("scontrol", "update", "PartitionName=gpus", "MaxTime=1")
        command = Command(["true"], cwd=tmp_path, tmp=tmp_path, seconds=600, limits=Limits())
        with pytest.raises(Failed, match="never start it: PartitionTimeLimit") as caught:
            Slurm(tmp_path, partition="gpus").run(command, Log(1000), threading.Event())
        assert caught.value.failure.reason == Reason.PLATFORM_ERROR
        until(lambda: not ask("squeue", "--noheader"), 30)
