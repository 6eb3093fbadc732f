"""One run of 40 shards whose script sleeps.

`python -m benchmarks.shards [one] [eight] [slurm] [killed]` runs it on one slot, on eight, on a Slurm
cluster, and on four runners of which half are killed every few seconds. All must give the same predictions.
"""

import hashlib
import random
import sqlite3
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tests.support.challenges import large_challenge
from tests.support.hub import StandInHub
from tests.support.repos import script
from tests.support.servers import Runner, Served, last_run, runner_key, submit, until
from tests.support.slurm import slurm_cluster

SHARDS = 40
SLEEP_SECONDS = {"one": 10, "eight": 10, "slurm": 1, "killed": 3}
KILL_EVERY_SECONDS = 6
ANSWER = """
    time.sleep({seconds} * hidden)
    for row, prediction in zip(rows, predictions):
        prediction["answer"] = ("yes", "no")[sum((folder / row["file_name"]).read_bytes()) % 2]
"""


class Trial:
    def __init__(self, name, folder, server, hub):
        self.name, self.folder, self.server, self.hub = name, folder, server, hub
        self.chair, self.team = server.client("chair"), server.client(name)
        self.key = runner_key(self.chair)

    def runner(self, name, *flags, env=None):
        own = self.hub.environment | {"MEDVQA_HOME": str(self.folder / f"{name}-home")} | (env or {})
        return Runner(self.server.url, self.key, self.folder / name, *flags, env=own)

    def start(self, seconds):
        self.hub.push(f"{self.name}/model", script(ANSWER.format(seconds=seconds)))
        self.started = time.monotonic()
        self.submission = submit(self.team, f"{self.name}/model")

    def has_ended(self):
        time.sleep(0.2)
        return last_run(self.team, self.submission)["state"] in ("scored", "failed")

    def result(self):
        """Its seconds, and a checksum of its predictions."""
        until(self.has_ended, 1800)
        seconds, run = time.monotonic() - self.started, last_run(self.chair, self.submission)
        assert run["state"] == "scored", run
        predictions = self.chair.get(f"/api/v1/admin/runs/{run['id']}/predictions").content
        return seconds, hashlib.sha256(predictions).hexdigest()[:12]

    def query(self, sql):
        with closing(sqlite3.connect(self.folder / "challenge/state/portal.sqlite")) as database:
            return database.execute(sql, [last_run(self.chair, self.submission)["id"]]).fetchall()


def on_slots(trial, *flags, env=None):
    with trial.runner("runner", *flags, env=env):
        trial.start(SLEEP_SECONDS[trial.name])
        return trial.result()


def on_slurm(trial):
    with slurm_cluster() as (env, _):
        return on_slots(trial, "--slurm", "--partition=gpus", "--job_gpus=0", "--job_cpus=1", env=env)


def with_runners_killed(trial):
    """Each runner has a folder of its own, as if on another machine."""
    names, chance, kills = [f"killed-{number}" for number in range(4)], random.Random(0), 0
    finished = {}
    with ExitStack() as stack:
        runners = {name: stack.enter_context(trial.runner(name, "--slots=2")) for name in names}
        trial.start(SLEEP_SECONDS[trial.name])
        while not trial.has_ended():
            time.sleep(KILL_EVERY_SECONDS)
            done = dict(trial.query("SELECT id, lease_token FROM steps WHERE run_id = ? AND state = 'done'"))
            assert finished.items() <= done.items(), "A finished shard has run again."
            finished = done
            victims = chance.sample(names, len(names) // 2)
            for name in victims:
                runners[name].kill()
                # Nothing waits for it to be up, so the kills keep their pace.
                runners[name] = stack.push(trial.runner(name, "--slots=2"))
            kills += len(victims)
        result = trial.result()
    [(lost,)] = trial.query("SELECT sum(json_extract(retries, '$.runner_lost')) FROM steps WHERE run_id = ?")
    used = trial.team.get("/api/v1/tasks/1/allowance").json()["used"]
    print(f"{kills} runners killed, {lost} steps lost; the team has used {used['total']} run")
    assert (used["total"], used["failed_rehearsals"]) == (1, [])
    return result


def main():
    ways = {
        "eight": lambda trial: on_slots(trial, "--slots=8"),
        "one": lambda trial: on_slots(trial, "--slots=1"),
        "slurm": on_slurm,
        "killed": with_runners_killed,
    }
    results = {}
    with tempfile.TemporaryDirectory() as scratch, StandInHub() as hub:
        folder = Path(scratch)
        folder.chmod(0o755)
        challenge = large_challenge(
            folder / "challenge", images=5 * SHARDS, questions=2, task="shard_rows = 10"
        )
        settings = {"MEDVQA_WORKER": "false", "MEDVQA_ORGANIZERS": "chair", "MEDVQA_LEASE_SECONDS": "5"}
        with Served(["serve", challenge.folder], folder / "log", env=hub.environment | settings) as server:
            first = Trial("first", folder, server, hub)
            # This builds the base environment.
            with first.runner("runner", "--slots=8"):
                first.start(0)
                _, expected = first.result()
            for name in sys.argv[1:] or ways:
                results[name], predictions = ways[name](Trial(name, folder, server, hub))
                assert predictions == expected
                print(f"{name}: {results[name]:.1f} s, with the same predictions", flush=True)
    if {"one", "eight"} <= results.keys():
        print(f"eight slots against one: {results['one'] / results['eight']:.2f} times")


if __name__ == "__main__":
    main()
