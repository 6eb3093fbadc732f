import json
import os
import re
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect
from uv import find_uv_bin

from tests.support.hub import user_token
from tests.support.pages import screenshot, signed_in_page
from tests.support.repos import script, write_folder
from tests.support.servers import Served, medvqa, until

GUIDE = Path(__file__).resolve().parents[3] / "docs/participants.md"


@pytest.fixture
def server(sandboxed, challenge, hub, tmp_path):
    with Served(["serve", challenge.folder], tmp_path / "log", env=hub.environment) as server:
        yield server


@pytest.fixture
def ada(hub, tmp_path):
    """Her machine's environment."""
    return {"HF_ENDPOINT": hub.url, "HF_TOKEN": user_token("ada"), "MEDVQA_HOME": str(tmp_path / "ada")}


@pytest.mark.slow
def test_the_guide_leads_to_a_score_in_five_commands_or_fewer(browser, server, hub, ada, tmp_path):
    page = signed_in_page(browser, server, "ada", "Submit")
    page.get_by_role("button", name="Make a key").click()
    key = page.get_by_role("textbox", name="Your key").input_value()
    expect(page.locator("#submit")).to_contain_text(f"medvqa login --portal {server.url}")
    expect(page.get_by_role("button", name="Revoke")).to_be_visible()
    page.get_by_text("A cell for Colab").click()
    screenshot(page, "submit")
    install, commands = (
        block.replace("PORTAL", server.url)
        for block in re.findall(r"(?s)```sh\n(.*?)```", GUIDE.read_text())[:2]
    )
    source = re.search(r"pip install (\S+)", install)[1]
    subprocess.run(
        [
            find_uv_bin(),
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--python",
            sys.executable,
            "--target",
            tmp_path / "site",
            source,
        ],
        check=True,
    )
    assert len(commands.splitlines()) <= 5

    for line in commands.splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "medvqa":
            typed = f"{key}\n" if arguments[0] == "login" else "y\n"
            done = medvqa(
                *arguments, env=ada | {"PYTHONPATH": str(tmp_path / "site")}, cwd=tmp_path, input=typed
            )
            assert done.returncode == 0, done.stderr
    assert done.stdout.index("gate ada/my-model") < done.stdout.index("public:")
    assert "scored: accuracy" in done.stdout
    assert [row["team"] for row in until(server.board)] == ["ada"]
    repo = hub.repos["ada/my-model"]
    assert (repo.gated, repo.private, repo.was_open) == ("manual", False, False)
    assert "--- rehearse ---" in medvqa("logs", env=ada).stdout
    assert key.encode() not in b"".join(
        path.read_bytes() for path in tmp_path.glob("challenge/state/portal.*")
    )

    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("button", name="Revoke")).to_have_count(0)
    assert "has been revoked" in medvqa("status", env=ada).stderr


@pytest.mark.slow
def test_the_old_command_line_changes_a_private_repo_only_once_it_is_agreed(server, hub, ada):
    hub.push("ada/vqa", script(), private=True, granted=False)
    env = ada | {
        "MEDVQA_PORTAL": server.url,
        "MEDVQA_KEY": server.client("ada").post("/api/v1/keys", json={}).json()["key"],
    }
    command = ["validate_and_submit", "--competition=gi-2025", "--task=1", "--repo_id=ada/vqa"]
    assert "is not that of deeptumorvqa" in medvqa(*command, "--competition=deeptumorvqa", env=env).stderr
    assert "Nothing was changed" in medvqa(*command, env=env, input="").stderr
    assert (hub.repos["ada/vqa"].private, hub.repos["ada/vqa"].gated) == (True, False)
    assert "Accepted as submission 2" in medvqa(*command, "--yes", env=env).stderr
    assert not hub.repos["ada/vqa"].was_open
    done = medvqa("submit", "--task=1", "--repo_id=ada/vqa", "--wait", "--json", env=env)
    assert json.loads(done.stdout)["scores"] == {"public": {"accuracy": 0.75, "f1": pytest.approx(0.4286)}}


def test_validate_needs_no_sandbox_no_hidden_split_and_gives_the_script_no_token(challenge, tmp_path):
    for split in ("public", "private"):
        (challenge.folder / f"data/task1/{split}.parquet").unlink()
    (tools := tmp_path / "bin").mkdir()
    for name in ("rm", "find"):
        (tools / name).symlink_to(f"/usr/bin/{name}")
    repo = write_folder(
        tmp_path / "repo", script("assert 'HF_TOKEN' not in os.environ; x = '/home/ada/model.pt'")
    )
    flags = [f"--competition={challenge.folder}", "--task=1", f"--repo_id={repo}", "--json"]
    done = medvqa("validate", *flags, env={"PATH": str(tools), "HF_TOKEN": user_token("ada")})
    report = json.loads(done.stdout)
    assert (report["status"], report["scores"]["accuracy"]) == ("scored", 0.5)
    assert list(report["seconds"]) == ["fetch", "install", "rehearse"]
    assert "no sandbox here" in done.stderr
    assert report["warnings"][0].startswith("/home/ada/model.pt is a path of your own machine")
    assert os.listdir(repo) == ["submission_task1.py"]


def test_full_evaluate_adds_the_groups(sandboxed, challenge, tmp_path):
    repo = write_folder(tmp_path / "repo", script())
    done = medvqa(
        "full_evaluate", f"--competition={challenge.folder}", "--task=1", f"--repo_id={repo}", "--json"
    )
    assert json.loads(done.stdout)["by_group"]["question_type"]["odd"]["accuracy"] == 0.5


def test_a_hub_token_is_never_sent_to_the_portal(ada):
    heard = []

    class Listener(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(str(self.headers))
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Listener) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        portal = f"--portal=http://127.0.0.1:{listener.server_port}"
        assert "was not sent" in medvqa("login", portal, env=ada, input=user_token("ada")).stderr
        assert "Is that the portal's address?" in medvqa("login", portal, env=ada, input="mvq_key").stderr
        listener.shutdown()
    assert len(heard) == 1
    assert "hf_" not in heard[0]


def test_new_names_the_script_for_the_task_and_overwrites_nothing(tmp_path):
    flags = [tmp_path, "--competition=mm-neuroonco", "--task=2", "--model=lab/vlm"]
    assert medvqa("new", *flags).returncode == 0
    assert json.loads((tmp_path / "model.json").read_text())["model"] == "lab/vlm"
    assert (tmp_path / "submission_task2.py").exists()
    assert "Nothing was written" in medvqa("new", *flags).stderr
