"""Portals as processes of their own, and users of them."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import psutil

from tests.support.forks import Forked

MEDVQA = Path(sys.executable).with_name("medvqa")
# Each client would load the certificates again, which takes longer than its requests.
TLS = httpx2.create_ssl_context()


def until(condition, seconds=90):
    """A costly condition is tried less often, or asking would take the cores from what is awaited."""
    deadline = time.monotonic() + seconds
    while True:
        started = time.monotonic()
        if result := condition():
            return result
        assert started < deadline, "It did not happen in time."
        time.sleep(min(max(0.05, 10 * (time.monotonic() - started)), 0.25))


def start(arguments, *, stdout, stderr, stdin=os.devnull, env=None, cwd=None, program=None):
    """A test's `medvqa` is forked, unless `program` is MEDVQA. Benchmarks always get the true command."""
    arguments, env = list(map(str, arguments)), env or {}
    is_for_new_python = any(name.startswith("PYTHON") for name in env)
    if "PYTEST_VERSION" in os.environ and not program and not is_for_new_python:
        return Forked(arguments, env=env, cwd=cwd, stdin=stdin, stdout=stdout, stderr=stderr)
    with open(stdin) as typed, open(stdout, "a") as output, open(stderr, "a") as errors:
        command = [program or MEDVQA, *arguments]
        return subprocess.Popen(
            command, stdin=typed, stdout=output, stderr=errors, env=os.environ | env, cwd=cwd
        )


def medvqa(*arguments, input="", timeout=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in ("stdin", "stdout", "stderr"))
        stdin.write_text(input or "")
        process = start(arguments, stdin=stdin, stdout=stdout, stderr=stderr, **options)
        try:
            status = process.wait(timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, status, stdout.read_text(), stderr.read_text())


class Served:
    ANNOUNCEMENT = r"is at (http\S+)"

    def __init__(self, arguments, log, *, port=0, **options):
        self.log = log
        # A killed server's children may still write to the old file.
        log.unlink(missing_ok=True)
        log.touch()
        arguments = [*arguments, *(() if port is None else ("--port", port))]
        self.process = start(arguments, stdout=log, stderr=log, **options)

    def __enter__(self):
        try:
            self.url = until(self._announced_url)
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()

    def _announced_url(self):
        assert self.process.poll() is None, self.log.read_text()
        found = re.search(self.ANNOUNCEMENT, self.log.read_text())
        return found and found[1]

    def kill(self):
        """Kills the server alone, and returns the processes that it had started."""
        family = psutil.Process(self.process.pid).children(recursive=True)
        self.process.kill()
        self.process.wait()
        return family

    def client(self, user=None):
        client = httpx2.Client(base_url=self.url, timeout=60, verify=TLS)
        return sign_in(client, user) if user else client

    def board(self, task=1):
        with self.client() as visitor:
            return visitor.get(f"/api/v1/tasks/{task}/leaderboard").json()["rows"]


class Runner(Served):
    ANNOUNCEMENT = r"is taking jobs from (http\S+)\."

    def __init__(self, url, key, log, *arguments, env, **options):
        flags = ["runner", "--portal", url, "--name", log.name, "--min_free_gb=0.1", *arguments]
        super().__init__(flags, log, env=env | {"MEDVQA_KEY": key}, port=None, **options)


def runner_key(organizer):
    return organizer.post("/api/v1/keys", json={"role": "runner"}).json()["key"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def submit(client, repo, task=1):
    reply = client.post("/api/v1/submissions", json={"task": task, "repo": repo})
    assert reply.status_code == 200, reply.text
    return reply.json()["submission"]


def last_run(client, submission):
    return client.get(f"/api/v1/submissions/{submission}").json()["runs"][-1]


def sign_in(client, user):
    """Goes through the stand-in's OAuth pages."""
    authorize = client.get("/auth/login", follow_redirects=False).headers["location"]
    callback = httpx2.get(f"{authorize}&user={user}", verify=TLS).headers["location"]
    assert client.get(callback, follow_redirects=False).status_code == 303
    return client


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def named(ancestor, name):
    found = []
    for process in ancestor.children(recursive=True):
        with suppress(psutil.Error):
            found += [process] * (process.name() == name)
    return found


@contextmanager
def transformers_serve(folder):
    """Yields its address, and its name for the model in that folder."""
    port = free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", folder.name, "--dtype=float32"]
    command += ["--host=127.0.0.1", f"--port={port}"]

    def answers():
        assert server.poll() is None, (folder.parent / "serve.log").read_text()
        with suppress(httpx2.TransportError):
            return httpx2.get(f"http://127.0.0.1:{port}/health").is_success

    with (
        (folder.parent / "serve.log").open("w") as log,
        subprocess.Popen(command, cwd=folder.parent, stdout=log, stderr=log) as server,
    ):
        try:
            until(answers, 300)
            yield f"http://127.0.0.1:{port}/v1", folder.name
        finally:
            server.kill()
