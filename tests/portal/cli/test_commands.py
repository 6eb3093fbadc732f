import json
import socket

import pytest

from tests.support.repos import script, write_folder
from tests.support.servers import medvqa


def test_challenge_evaluate_prints_one_json_object(sandboxed, challenge, tmp_path):
    repo = write_folder(tmp_path / "my repo", script("print('chatter')"))
    done = medvqa(
        "challenge-evaluate", f"--competition={challenge.folder}", "--task=1", "--repo-id", repo, "--json"
    )
    report = json.loads(done.stdout)
    assert (done.returncode, report["status"], report["reason"]) == (0, "scored", None)
    assert (report["scores"]["accuracy"], report["private_scores"]["accuracy"]) == (3 / 4, 2 / 7)
    assert list(report["seconds"]) == ["fetch", "install", "rehearse", "run", "score"]
    assert done.stderr.count("chatter") == 2


def test_a_timeout_exits_with_1_and_its_reason(sandboxed, challenge, tmp_path):
    repo = write_folder(tmp_path / "repo", script("time.sleep(60)"))
    flags = ["--competition", challenge.folder, "--task", 1, "--repo_id", repo, "--timeout", 1, "--json"]
    done = medvqa("challenge_evaluate", *flags)
    assert (done.returncode, json.loads(done.stdout)["reason"]) == (1, "timeout")


def test_doctor_passes_with_a_sandbox_and_names_the_fix_without(sandboxed, tmp_path):
    assert medvqa("doctor").returncode == 0
    done = medvqa("doctor", env={"PATH": str(tmp_path)})
    assert done.returncode == 1
    assert "apt-get install bubblewrap" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["challenge_evaluate", "--competition=nope", "--task=1", "--repo_id=a/b"], 1, "'nope' is neither"),
        (["challenge_evaluate", "--task=1"], 2, "Missing option"),
    ],
)
def test_an_expected_failure_is_one_message(arguments, status, words):
    done = medvqa(*arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_a_port_in_use_is_one_message(challenge):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = medvqa("serve", challenge.folder, "--port", taken.getsockname()[1])
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "Address already in use" in done.stderr
