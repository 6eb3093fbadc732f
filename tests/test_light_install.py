"""The participant's install, from a running portal and with no sight of the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from uv import find_uv_bin

from evaluator.challenge.folder import Challenge
from evaluator.items import Item, Split
from evaluator.media.images import store_image
from tests.support.challenges import small_challenge
from tests.support.repos import script, write_folder
from tests.support.servers import Served

pytestmark = pytest.mark.slow
PINS = Path(__file__).resolve().parents[1] / "requirements.txt"
# The kinds whose outputs hold pictures, with metrics that are set up with the challenge's file.
MORE_TASKS = """
[[tasks]]
number = 2
title = "Images"
kind = "images"
metrics = ["ssim"]
rank_by = "ssim"
direction = "higher"
limits.images_per_prompt = 2
[[tasks]]
number = 3
title = "Explained"
kind = "explained"
metrics = [{ name = "overall", mean = ["dice", "bleu"] }, "dice", "bleu", "calibration"]
rank_by = "overall"
direction = "higher"
"""
PAINTER = """
    os.mkdir("generated_images")
    for name in (f"{row['img_id']}_img000{n}.png" for row in rows for n in (1, 2)):
        Path("generated_images", name).write_bytes(Path("picture.png").read_bytes())
"""
EXPLAINER = """
    evidence = [{"type": kind, "data": "picture.png"} for kind in ("mask", "heatmap")]
    predictions = [one | {"explanation": "It shows.", "evidence": evidence} for one in predictions]
"""


@pytest.fixture
def server(sandboxed, hub, tmp_path):
    folder = small_challenge(tmp_path / "challenge", task=MORE_TASKS).folder
    config = folder / "challenge.toml"
    config.write_text(config.read_text().replace('["numpy", "pillow"]', "[]"))
    challenge = Challenge(folder)
    real = tuple(store_image(Image.new("RGB", (16, 16), shade), challenge.media) for shade in ("red", "blue"))
    for split in (Split.SAMPLE, Split.PUBLIC):
        prompts = [
            Item(f"{n}", "pair", split, {"prompt": f"{split} {n}", "number": n}, real, reference_media=real)
            for n in (1, 2)
        ]
        challenge.write_split(2, split, prompts)
        challenge.write_split(3, split, challenge.items(1, split))
    with Served(["serve", folder], tmp_path / "log", env=hub.environment) as server:
        yield server


def test_the_light_install_does_all_that_a_participant_needs(server, hub, tmp_path):
    # Without bytecode, each command would compile its libraries anew.
    env = {name: os.environ[name] for name in os.environ.keys() - {"PYTHONPATH", "PYTHONDONTWRITEBYTECODE"}}
    env |= {"MEDVQA_HOME": str(tmp_path / "home"), "HF_ENDPOINT": hub.url}
    uv, venv, archive = find_uv_bin(), tmp_path / "venv", f"{server.url}/api/v1/medvqa-client.zip"
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, venv], check=True)
    subprocess.run([uv, "pip", "install", "-q", "--python", venv, "-c", PINS, archive], check=True, env=env)
    assert not [path for name in ("numpy", "pyarrow", "fastapi") for path in venv.glob(f"lib/*/*/{name}")]

    def medvqa(*arguments, status=0, input=""):
        command = [venv / "bin/medvqa", *arguments]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, input=input)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done

    key = server.client("ada").post("/api/v1/keys", json={}).json()["key"]
    assert "as ada" in medvqa("login", "--portal", server.url, input=key).stdout
    full = f"pip install {server.url}/api/v1/medvqa-portal.zip\n"
    assert medvqa("demo", status=1).stderr.endswith(full)

    medvqa("new", "starter")
    done = medvqa("validate", "--task=1", "--repo_id=starter")
    assert "The rehearsal passed" in done.stdout
    assert "scoring the sample needs numpy" in done.stderr and full in done.stderr

    def validate(task, body):
        folder = write_folder(tmp_path / "repo", script(body, task=task))
        Image.new("I;16", (16, 16), 4000).save(folder / "picture.png")
        return json.loads(medvqa("validate", f"--task={task}", f"--repo_id={folder}", "--json").stdout)

    assert validate(2, PAINTER)["reason"] is None
    assert 'No answer has a "confidence"' in validate(3, EXPLAINER)["warnings"][0]

    hub.push("ada/model", script())
    assert "scored: accuracy 0.7500" in medvqa("submit", "--task=1", "--repo_id=ada/model", "--wait").stdout
    assert "(final, as your best)" in medvqa("status").stdout
