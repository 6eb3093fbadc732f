import signal
import sqlite3
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import psutil
import pytest

from tests.support.repos import script
from tests.support.servers import Runner, Served, last_run, runner_key, submit, until

pytestmark = pytest.mark.slow


class Flaky(BaseHTTPRequestHandler):
    """Stands before the portal. Of the first two results, one never arrives and one's reply is lost."""

    def do_GET(self):
        body, results = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server.results
        fault = results.append(self.path) or len(results) if "/complete" in self.path else 0
        if fault != 1:
            reply = httpx2.request(
                self.command, self.server.portal + self.path, headers=dict(self.headers), content=body
            )
        self.send_response(500 if fault in (1, 2) else reply.status_code)
        self.send_header("Content-Type", "text/plain" if fault in (1, 2) else reply.headers["content-type"])
        self.end_headers()
        self.wfile.write(b"" if fault in (1, 2) else reply.content)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(sandboxed, challenge, hub, tmp_path):
    env = hub.environment | {
        "MEDVQA_WORKER": "false",
        "MEDVQA_LEASE_SECONDS": "4",
        "MEDVQA_ORGANIZERS": "chair",
    }
    with Served(["serve", challenge.folder], tmp_path / "log", env=env) as server:
        yield server


def query(challenge, sql):
    with closing(sqlite3.connect(challenge.folder / "state/portal.sqlite")) as database:
        return database.execute(sql).fetchall()


def test_a_killed_runner_a_late_report_and_a_500_leave_one_result_each(server, challenge, hub, tmp_path):
    chair = server.client("chair")
    key, names = runner_key(chair), ("ada", "bob", "eve")
    with ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as proxy:
        proxy.portal, proxy.results = server.url, []
        threading.Thread(target=proxy.serve_forever, daemon=True).start()

        def runner(name):
            env = hub.environment | {"MEDVQA_HOME": str(tmp_path / f"{name}-home")}
            return Runner(f"http://127.0.0.1:{proxy.server_port}", key, tmp_path / name, env=env)

        def is_in_hidden_run(name):
            return query(
                challenge,
                f"SELECT 1 FROM steps WHERE runner = '{name}' AND stage = 'run' AND state = 'running'",
            )

        with runner("killed") as killed:
            for name in names:
                hub.push(f"{name}/model", script("time.sleep(2 * hidden)"))
                submit(server.client(name), f"{name}/model")
            until(lambda: is_in_hidden_run("killed"))
            killed.kill()
        # Only now, so that it is stopped at the start of a hidden run, and never as it hands one in.
        with runner("late") as late:
            until(lambda: is_in_hidden_run("late"))
            ((lost,),) = query(
                challenge, "SELECT run_id FROM steps WHERE runner = 'late' AND state = 'running'"
            )
            late.process.send_signal(signal.SIGSTOP)
            try:
                with runner("fresh"):
                    until(lambda: len(server.board()) == 3)
            finally:
                late.process.send_signal(signal.SIGCONT)
            until(
                lambda: (
                    f"Run {lost}: done" in late.log.read_text()
                    or f"Run {lost}: interrupted" in late.log.read_text()
                )
            )
        proxy.shutdown()
    assert proxy.results[0] == proxy.results[1] == proxy.results[2]
    assert len({path for path in proxy.results if f"/runs/{lost}/" in path}) == 2
    assert query(challenge, "SELECT state, count(*) FROM runs WHERE runner IS NOT NULL GROUP BY state") == [
        ("scored", 3)
    ]
    assert (
        query(
            challenge,
            "SELECT count(*) FROM scores WHERE run_id > 1 GROUP BY run_id",
        )
        == [(1,)] * 3
    )
    assert key not in late.log.read_text()


def test_ctrl_c_lets_the_job_end_and_a_revoked_key_stops_the_runner(server, hub, tmp_path):
    chair, ada = server.client("chair"), server.client("ada")
    key = runner_key(chair)
    for name in ("one", "two"):
        hub.push(f"ada/{name}", script("print('under way'); time.sleep(1 * (not hidden))"))
    first, second = submit(ada, "ada/one"), submit(ada, "ada/two")
    with Runner(server.url, key, tmp_path / "runner", env=hub.environment) as runner:
        until(lambda: "under way" in ada.get(f"/api/v1/runs/{last_run(ada, first)['id']}/log").text)
        runner.process.send_signal(signal.SIGINT)
        assert runner.process.wait(60) == 0
    until(lambda: last_run(ada, first)["state"] == "scored")
    assert last_run(ada, second)["state"] == "queued"
    with Runner(server.url, key, tmp_path / "runner", env=hub.environment) as runner:
        chair.post("/api/v1/keys/1/revoke")
        assert runner.process.wait(60) == 1
    assert "has been revoked" in runner.log.read_text()


def test_one_sigterm_to_every_process_hands_the_job_back_at_once_and_at_no_cost(server, hub, tmp_path):
    chair, ada = server.client("chair"), server.client("ada")
    hub.push("ada/model", script("print('under way'); time.sleep(600 * hidden)"))
    number = submit(ada, "ada/model")
    with Runner(server.url, runner_key(chair), tmp_path / "runner", env=hub.environment) as runner:
        until(lambda: "under way" in chair.get(f"/api/v1/runs/{last_run(ada, number)['id']}/hidden-log").text)
        # As when a machine shuts down, the script hears it first.
        for process in [
            *reversed(psutil.Process(runner.process.pid).children(recursive=True)),
            runner.process,
        ]:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        assert runner.process.wait(20) == 0
    run = last_run(ada, number)
    assert (run["state"], run["reason"]) == ("queued", "interrupted")
