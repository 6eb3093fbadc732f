"""A Space's life, against the stand-in for the Hub."""

import shutil
import sys

import httpx2
import pytest

from tests.support.challenges import HIDDEN_ANSWER, small_challenge
from tests.support.hub import TOKEN, user_token
from tests.support.images import PAINTER, add_image_task
from tests.support.repos import script, write_folder
from tests.support.servers import (
    Runner,
    Served,
    free_port,
    last_run,
    medvqa,
    runner_key,
    sign_in,
    submit,
    until,
)

pytestmark = pytest.mark.slow
SPACE, DATA = "spaces/chair/vqa", "datasets/chair/vqa-data"
READER = """
    from PIL import Image
    assert all(Image.open(folder / row["file_name"]).size == (8, 8) for row in rows)
    print("LINKS", {(folder / row["file_name"]).is_symlink() for row in rows}, "MEDIA", os.path.exists(%r))
"""


class Proxy(httpx2.HTTPTransport):
    """What the Hub puts in front of a Space."""

    def __init__(self, port):
        super().__init__()
        self.port = port

    def handle_request(self, request):
        url = request.url.copy_with(scheme="http", host="127.0.0.1", port=self.port)
        return super().handle_request(
            httpx2.Request(request.method, url, headers=request.headers, content=request.read())
        )


def files_of(hub, repo_id):
    return hub.repos[repo_id].commits[hub.repos[repo_id].refs["main"]]


@pytest.fixture
def challenge(tmp_path):
    return add_image_task(small_challenge(tmp_path / "challenge"))


@pytest.fixture
def deploy(challenge, hub):
    env = {"HF_ENDPOINT": hub.url, "HF_TOKEN": user_token("chair"), "MEDVQA_CHALLENGE_TOKEN": TOKEN}
    env["MEDVQA_STORAGE_TOKEN"] = hub.scoped_token("chair", DATA)

    def deploy(*flags, **more):
        arguments = "deploy", challenge.folder, "--space", "chair/vqa", *flags
        return medvqa(*arguments, env=env | more)

    return deploy


def test_deploy_finds_that_a_plan_is_needed_before_it_uploads(deploy, hub):
    hub.has_plan = False
    assert "A Gradio Space needs a PRO subscription" in deploy().stderr
    assert hub.repos == {}


def test_a_space_gets_only_tokens_that_may_do_one_thing_and_they_can_be_replaced(deploy, hub):
    for wrong, words in [
        ({"MEDVQA_STORAGE_TOKEN": ""}, "may only read and write the data set chair/vqa-data"),
        ({"MEDVQA_STORAGE_TOKEN": user_token("chair")}, "all the rights of chair"),
        ({"MEDVQA_STORAGE_TOKEN": hub.scoped_token("chair")}, "may not write to chair/vqa-data"),
        ({"MEDVQA_STORAGE_TOKEN": hub.scoped_token("chair", DATA, SPACE)}, "may also change chair/vqa"),
        ({"MEDVQA_CHALLENGE_TOKEN": hub.scoped_token("chair", DATA)}, "holds the answers"),
    ]:
        assert words in deploy(**wrong).stderr
    assert files_of(hub, DATA) == {}
    assert deploy(MEDVQA_STORAGE_TOKEN=(new := hub.scoped_token("chair", DATA))).returncode == 0
    assert deploy(MEDVQA_STORAGE_TOKEN="").returncode == 0
    secrets = hub.repos[SPACE].environment
    assert (secrets["MEDVQA_STORAGE_TOKEN"], user_token("chair") in secrets.values()) == (new, False)


def test_deploy_changes_nothing_in_a_dry_run_and_never_uses_a_public_data_set(deploy, hub):
    plan = deploy("--dry-run").stdout
    assert "create the private data set" in plan
    assert "medvqa runner --portal https://chair-vqa.hf.space" in plan
    assert (hub.repos, "hf_" in plan) == ({}, False)
    hub.push(DATA, {})
    assert "is public" in deploy().stderr
    assert (list(hub.repos), files_of(hub, DATA)) == ([DATA], {})


def test_a_space_that_is_killed_and_wiped_forgets_nothing(sandboxed, challenge, deploy, hub, tmp_path):
    assert (done := deploy("--media_on_runners")).returncode == 0, done.stderr
    code, port, disk = files_of(hub, SPACE), free_port(), tmp_path / "disk"
    assert (hub.repos[SPACE].private, hub.repos[DATA].private) == (False, True)
    assert not any(HIDDEN_ANSWER.encode() in data or name.endswith(".png") for name, data in code.items())
    assert b"hf_oauth: true" in code["README.md"]

    def start():
        shutil.rmtree(disk, ignore_errors=True)
        write_folder(disk / "app", files_of(hub, SPACE))
        given = {
            "SPACE_HOST": "space.test",
            "GRADIO_SERVER_NAME": "127.0.0.1",
            "GRADIO_SERVER_PORT": str(port),
        }
        env = hub.environment | hub.repos[SPACE].environment | given | {"MEDVQA_HOME": str(disk / "home")}
        return Served(
            ["app.py"], tmp_path / "log", env=env, program=sys.executable, cwd=disk / "app", port=None
        )

    def client(user):
        return sign_in(httpx2.Client(base_url="https://space.test", transport=Proxy(port), timeout=100), user)

    media = shutil.copytree(challenge.folder / "data/for-runners", tmp_path / "media")
    hub.push("ada/vqa", script(READER % str(media)) | {"submission_task2.py": PAINTER}, gated=True)
    hub.push("ada/last", script())
    with start() as space:
        ada, chair, rita = map(client, ("ada", "chair", "rita"))
        key, url = runner_key(chair), f"http://127.0.0.1:{port}"
        assert not (disk / "home/space/challenge/data/media" / challenge.hidden_items(1)[0].media[0]).exists()
        runner = ["runner", "--portal", url]
        own_token = hub.environment | {"MEDVQA_KEY": key, "HF_TOKEN": user_token("chair")}
        assert "holds the answers" in medvqa(*runner, env=own_token).stderr
        damaged, other, *_ = (media / "task1-public").iterdir()
        damaged.write_bytes(other.read_bytes())
        assert damaged.name in medvqa(*runner, "--media", media, env=own_token | {"HF_TOKEN": TOKEN}).stderr
        shutil.copy(challenge.media / damaged.name, damaged)
        everything = medvqa(*runner, "--media", challenge.media, env=own_token | {"HF_TOKEN": TOKEN})
        assert "holds more than the hidden inputs" in everything.stderr

        with Runner(url, key, tmp_path / "runner", "--media", media, env=hub.environment):
            numbers = [submit(ada, "ada/vqa", task) for task in (1, 2)]
            until(lambda: [last_run(ada, number)["state"] for number in numbers] == ["scored"] * 2)
        log = f"/api/v1/runs/{last_run(ada, numbers[0])['id']}"
        assert "LINKS {False} MEDIA False" in ada.get(f"{log}/log").text
        assert chair.post(
            "/api/v1/tasks/2/reviews", json={"reviewers": "rita", "images_a_team": 2}
        ).is_success
        assert rita.post(
            "/api/v1/reviews/1/images/0", json={"realism": 4, "utility": 2, "judged_real": True}
        ).is_success
        submit(ada, "ada/last")
        before = ada.get("/api/v1/submissions").json()
        space.kill()

    assert "restart the Space" in (again := deploy().stdout)
    assert "no hidden media" in again
    with start() as space:
        assert ada.get("/api/v1/submissions").json() == before
        assert [one["scores"].keys() for one in before] == [set(), {"public"}, {"public"}]
        assert "LINKS {True} MEDIA True" in chair.get(f"{log}/hidden-log").text
        assert ",4,2,True," in chair.get("/api/v1/reviews/1/ratings.csv").text
        assert rita.get("/api/v1/reviews/1/images/1").content.startswith(b"\x89PNG")
    assert "Traceback" not in space.log.read_text()
