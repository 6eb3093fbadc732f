import json
import logging
import os
import socket

import pytest

from portal.logs import Redacting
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
    assert done.stderr.count("chatter") == 3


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


def test_doctor_gives_the_fix_for_each_part_of_a_portal(sandboxed, challenge, hub, tmp_path):
    (tmp_path / "medvqa-storage").touch()
    good = hub.environment | {"MEDVQA_ORGANIZERS": "chair", "MEDVQA_STORAGE": str(tmp_path)}
    lines = medvqa("doctor", challenge.folder, env=good).stdout.splitlines()
    # Its system packages depend on the machine, and it has been given no reader.
    assert sum(line.startswith("ok") for line in lines if "system packages" not in line) == 9
    next(challenge.media.iterdir()).unlink()
    report = medvqa("doctor", challenge.folder, env={"MEDVQA_STORAGE": str(tmp_path / "unmounted")}).stdout
    for fix in ("Import the source again", "OAUTH_CLIENT_ID", "Set HF_TOKEN", "Mount the storage"):
        assert fix in report


@pytest.mark.heavy
def test_doctor_installs_torch_and_finds_that_a_gpu_does_not_compute(sandboxed, tmp_path):
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho '<log><gpu><uuid>a</uuid></gpu></log>'")
    tool.chmod(0o755)
    env = {"CUDA_VISIBLE_DEVICES": "a", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert "nvidia-modprobe" in medvqa("doctor", env=env).stdout


def test_logs_hold_no_secret(monkeypatch):
    monkeypatch.setenv("OAUTH_CLIENT_SECRET", "canary-secret")
    text = f"canary-secret hf_{'a' * 34} mvq_{'b' * 43} /renew?token=canary hf_hub_download"
    assert (
        Redacting()
        .format(logging.makeLogRecord({"msg": text}))
        .endswith("[secret] [secret] [secret] /renew?token=[secret] hf_hub_download")
    )
