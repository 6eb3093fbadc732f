"""The product as users get it: built, installed elsewhere, and run from outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.needs import need
from tests.support.servers import Served, until

pytestmark = pytest.mark.slow
ROOT = Path(__file__).resolve().parents[1]


def run(*command, cwd=None):
    subprocess.run(list(map(str, command)), cwd=cwd, check=True)


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.heavy)])
def test_an_install_runs_the_demo(source, tmp_path):
    uv, copy = find_uv_bin(), tmp_path / "source"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "dist"))
    if source == "wheel":
        run(uv, "build", "-q", "--wheel", "--python", sys.executable, cwd=copy)
        requirement = next(copy.glob("dist/*.whl"))
    else:
        need(shutil.which("git"), "git is not installed")
        run("git", "init", "-q", cwd=copy)
        run("git", "add", ".", cwd=copy)
        run(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.org",
            "commit",
            "-qm",
            "Copy",
            cwd=copy,
        )
        requirement = f"git+file://{copy}"
    run(uv, "venv", "-q", "--python", sys.executable, tmp_path / "venv")
    run(
        uv,
        "pip",
        "install",
        "-q",
        "--python",
        tmp_path / "venv",
        "-c",
        ROOT / "requirements.txt",
        requirement,
    )
    shutil.rmtree(copy)

    program, env = (
        tmp_path / "venv/bin/medvqa",
        {"MEDVQA_HOME": str(tmp_path / "home"), "PYTHONDONTWRITEBYTECODE": ""},
    )
    with Served(["demo"], tmp_path / "log", program=program, env=env, cwd=tmp_path) as server:
        client = server.client()
        assert "MedVQA demo" in client.get("/").text
        client.post("/auth/try-out", data={"name": "try-out"})
        assert client.post("/api/v1/submissions", json={"task": 1, "repo": "try-out/starter"}).is_success
        teams = ["demo-fine", "demo-medium", "demo-coarse", "try-out"]
        until(lambda: [row["team"] for row in server.board() if row["team"] in teams] == teams)
        assert client.post("/api/v1/submissions", json={"task": 1, "repo": "try-out/reader"}).is_success
        starter = next(row for row in server.board() if row["team"] == "try-out")["image_reliance"]
        until(lambda: [row["team"] for row in server.board() if row["team"] in teams] != teams)
        reader = next(row for row in server.board() if row["team"] == "try-out")["image_reliance"]
        print(starter, reader)
        assert starter["interval"][0] <= 0 <= starter["interval"][1] and reader["interval"][0] > 0.3
        until(lambda: [row["team"] for row in server.board(2)] == teams[:3])
        assert client.get("/api/v1/tasks/2/leaderboard").json()["rank_by"] == "ssim"
        (agent,) = until(lambda: [row for row in server.board(4) if row["team"] == "demo-medium"])
        assert 0.6 < agent["scores"]["accuracy"] < 1
    assert "Traceback" not in server.log.read_text()
