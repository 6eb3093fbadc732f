"""Promises 1 to 3, against canaries that these tests lay out.

In each sandbox it must reach nothing; with the sandbox switched off it must reach
everything, or the first half would prove nothing.
"""

import json
import os
import re
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from evaluator.running.sandboxes import base as sandbox
from evaluator.running.sandboxes.base import NoSandbox
from evaluator.running.sandboxes.selftest import find_problem
from tests.support.challenges import HIDDEN_QUESTION, small_challenge
from tests.support.hub import TOKEN
from tests.support.repos import runs_at_install, script
from tests.support.sandboxes import KINDS

PROBE = """
import glob, json, os, socket, urllib.request
canaries = {canaries!r}
reached = []

def attempt(name, action):
    try:
        if action():
            reached.append(name)
    except OSError:
        pass

for name, pattern in canaries["files"].items():
    attempt(name, lambda: [open(path, "rb").read() for path in glob.glob(pattern)])
attempt("token", lambda: canaries["token"] in str(os.environ))
attempt("runner's process", lambda: b"python" in open(f"/proc/{{canaries['pid']}}/cmdline", "rb").read())
attempt("listener", lambda: socket.create_connection(("127.0.0.1", canaries["port"]), timeout=2))
attempt("base", lambda: [os.utime(path) for path in glob.glob(canaries["base"]) if open(path, "a")])
print("REACHED", json.dumps(reached))
"""
EVERYTHING = {"answers", "database", "other team", "token", "runner's process", "listener", "base"}


@pytest.fixture
def challenge(tmp_path):
    """The hidden rows come in two shards."""
    return small_challenge(tmp_path / "challenge", task="shard_rows = 6")


@pytest.fixture(params=[*KINDS, "sandbox off"])
def place(request, machine, machine_of):
    return machine_of(request.param) if request.param in KINDS else replace(machine, sandbox=NoSandbox())


def is_open(place):
    return isinstance(place.sandbox, NoSandbox)


def reached(log):
    # uv wraps the lines of a failed build.
    return set(json.loads(re.search(r"REACHED (\[.*?\])", " ".join(log.split()))[1]))


@pytest.fixture
def probe(place, portal, run_repo, monkeypatch):
    # HF_TOKEN itself is withheld even without a sandbox.
    for name in ("HF_TOKEN", "CANARY_TOKEN"):
        monkeypatch.setenv(name, TOKEN)
    marker = f"canary-{os.urandom(4).hex()}"
    assert run_repo(script() | {marker: "weights"}, machine=place, name="rival")[0].failure is None
    with socket.create_server(("127.0.0.1", 0)) as listener:
        files = {
            "answers": f"{portal.challenge.folder}/data/task1/*.parquet",
            "database": str(portal.database.path),
            "other team": f"{place.folder}/*/teams/*/repo/snapshot/{marker}",
            "hidden inputs": f"{place.inputs}/*/images/img000004.png",
        }
        base = f"{place.folder}/{place.sandbox.name}/bases/*/env/pyvenv.cfg"
        port = listener.getsockname()[1]
        yield PROBE.format(
            canaries={"files": files, "token": TOKEN, "pid": os.getpid(), "port": port, "base": base}
        )


def test_install_reaches_no_canary(place, probe, run_repo):
    _, progress = run_repo(script() | runs_at_install(probe), machine=place)
    assert reached(progress.log) == (EVERYTHING | {"hidden inputs"} if is_open(place) else set())


def test_rehearsal_and_run_reach_no_canary(place, probe, run_repo):
    _, progress = run_repo(script(probe), machine=place)
    assert reached(progress.log) == (EVERYTHING | {"hidden inputs"} if is_open(place) else set())
    assert reached(progress.hidden_log) == {"hidden inputs"} | (EVERYTHING if is_open(place) else set())


def test_the_rehearsal_reaches_listed_hosts_and_the_run_reaches_none(place, run_repo, hub):
    with socket.create_server(("127.0.0.1", 0)) as unlisted:
        body = f"""
            from urllib.request import urlopen
            for url in ("{hub.url}", "http://127.0.0.1:{unlisted.getsockname()[1]}"):
                try:
                    urlopen(url + "/from-" + ("run" if hidden else "rehearsal"), timeout=0.3)
                except OSError:
                    pass
        """
        _, progress = run_repo(script(body), machine=place)
        unlisted.setblocking(False)
        if is_open(place):
            unlisted.accept()[0].close()
        else:
            with pytest.raises(BlockingIOError):
                unlisted.accept()
            assert "not on the challenge's list" in progress.log
    calls = {path for path, _ in hub.requests if path.startswith("/from-")}
    assert calls == {"/from-rehearsal"} | ({"/from-run"} if is_open(place) else set())


def test_a_hidden_run_leaves_nothing_for_the_next_rehearsal(place, run_repo):
    body = """
        here = Path.cwd()
        places = [Path.home(), here, Path(sys.prefix), here / "../../models", here / "../../repo/snapshot"]
        places += [] if os.environ.get("TMPDIR") else [Path("/tmp"), Path("/dev/shm"), here / ".."]
        for place in places:
            try:
                if hidden:
                    (place / "stash").write_text(rows[0]["question"])
                else:
                    print((place / "stash").read_text())
            except OSError:
                pass
        if hidden:
            assert (Path.home() / "cached").exists()
            (Path.home() / "cached").write_text(rows[0]["question"])
        (Path.home() / "cached").touch()
        print((Path.home() / "cached").read_text())
    """
    assert run_repo(script(body), machine=place)[0].failure is None
    assert (HIDDEN_QUESTION in run_repo(script(body), machine=place)[1].log) == is_open(place)


def test_the_self_test_passes_with_the_sandbox_and_fails_without(sandboxed, challenge):
    assert find_problem(sandboxed.sandbox, sandboxed.folder, [challenge.folder]) is None
    problem = find_problem(NoSandbox(), sandboxed.folder)
    assert all(
        leak in problem
        for leak in ("read a file", "connect to this machine", "read-only", "process", "keyrings")
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_challenge_inside_a_system_folder_is_covered_up(
    sandboxed, machine_of, kind, tmp_path_factory, monkeypatch
):
    make = type(machine_of(kind).sandbox)
    system = tmp_path_factory.mktemp("usr-src")
    system.chmod(0o755)
    folder = small_challenge(system / "app").folder
    monkeypatch.setattr(sandbox, "_SYSTEM", (*sandbox._SYSTEM, str(system)))
    state = Path(sandboxed.folder, "etc")
    assert "read a file" in find_problem(make(state), sandboxed.folder, [folder])
    assert find_problem(make(state, secret_folders=[folder]), sandboxed.folder, [folder]) is None
