import sqlite3
from contextlib import closing

import psutil
import pytest

from tests.support.repos import script, wheel
from tests.support.servers import MEDVQA, Served, is_alive, named, until

pytestmark = pytest.mark.slow
# A path file runs when uv asks the new environment about itself.
SLOW_INSTALL = wheel("slow", "1", {"slow.py": "", "slow.pth": "import time; time.sleep(1)"})


def is_scorer(process):
    try:
        return "spawn_main" in str(process.cmdline())
    except psutil.Error:
        return False


@pytest.mark.parametrize(
    "stages",
    [["run", "score"], pytest.param(["check", "fetch", "install", "rehearse"], marks=pytest.mark.heavy)],
)
def test_kill_9_in_each_stage_ends_in_one_result_and_no_process(sandboxed, challenge, hub, tmp_path, stages):
    """One submission for each stage, after the baseline. Each server picks up what the one before it left."""
    body = "os.fork() or (os.setsid(), time.sleep(120), os._exit(0)); time.sleep(1)"
    slow = SLOW_INSTALL | {"requirements.txt": f"./{next(iter(SLOW_INSTALL))}"}
    files = script(body) | (slow if "install" in stages else {})

    def start():
        env = hub.environment | {"MEDVQA_RETRY_SECONDS": "0.1"}
        return Served(["serve", challenge.folder], tmp_path / "log", env=env, program=MEDVQA)

    def query(sql):
        with closing(sqlite3.connect(challenge.folder / "state/portal.sqlite")) as database:
            return database.execute(sql).fetchall()

    def all_scored():
        return set(query("SELECT state FROM runs")) <= {("scored",)}

    for number, stage in enumerate(stages, start=1):
        hub.push(f"{stage}/model", files)
        with start() as server:
            client = server.client(stage)
            until(all_scored)
            portal = psutil.Process(server.process.pid)
            if stage == "score":
                (scorer,) = until(lambda portal=portal: list(filter(is_scorer, portal.children())))
                scorer.suspend()
            hub.outage = 503 if stage == "check" else None
            if stage == "fetch":
                hub.downloads_open.clear()
            assert client.post("/api/v1/submissions", json={"task": 1, "repo": f"{stage}/model"}).is_success
            now = f"SELECT 1 FROM runs WHERE id = {number + 1} AND stage = '{stage}'"
            until(lambda now=now: query(now))
            if stage in ("install", "rehearse", "run"):
                until(lambda portal=portal: named(portal, "bwrap"))
            started = server.kill()
            assert query(now)
        if stage == "score":
            scorer.resume()
        until(lambda started=started: not any(map(is_alive, started)), seconds=10)
        hub.outage = None
        hub.downloads_open.set()

    with start() as server:
        until(all_scored)
        until(lambda: sorted(row["team"] for row in server.board()) == sorted(stages))
    lost = "SELECT total(json_extract(retries, '$.runner_lost')) FROM steps WHERE run_id > 1 GROUP BY run_id"
    assert query(lost) == [(0 if stage in ("check", "score") else 1,) for stage in stages]
    assert query("SELECT count(*) FROM scores WHERE run_id > 1 GROUP BY run_id") == [(1,)] * len(stages)
