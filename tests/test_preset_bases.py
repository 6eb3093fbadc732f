"""The templates of medvqa 0.15.7, with not a letter changed, in their presets' own locked bases.

Only the weights are stand-ins: tiny models, on the stand-in Hub under the IDs that the templates name.
"""

import subprocess
import threading
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from evaluator.challenge.folder import Challenge
from evaluator.items import Split
from evaluator.pipeline import evaluate
from evaluator.running import usage
from evaluator.running.environments.installer import Installer
from evaluator.running.environments.torch_builds import TorchBuild
from evaluator.running.log import Log
from evaluator.starters import starter_files
from portal.cli.lock import lock
from tests.support.lookalikes import kvasir_x1
from tests.support.official import gi_challenge, official_template
from tests.support.pages import screenshot, signed_in_page
from tests.support.servers import Served, until
from tests.support.sources import from_preset, load

pytestmark = pytest.mark.slow
# With no more hidden rows than the sample has, a script is started twice and not three times.
EVEN_CUT = "sample=1,public=1"
SUPPORT = Path(__file__).parent / "support"


@pytest.fixture(scope="module")
def last_base():
    """The folder of the base that was built last. Each takes 7 GB, so only one is kept at a time."""
    folders = set()
    yield folders
    for folder in folders:
        usage.remove(folder)


@pytest.fixture
def push_models(machine, hub, last_base, tmp_path):
    """Locks the challenge, and has its base save the models, so that they are in that version's format."""

    def push(challenge, *models):
        lock(challenge.folder)
        challenge = Challenge(challenge.folder)
        installer = Installer(machine.folder, machine.sandbox, TorchBuild(), Log(1 << 16), threading.Event())
        base = installer.torch(challenge.base, ()).environment
        for earlier in last_base - {base.parent}:
            usage.remove(earlier)
        last_base.clear()
        last_base.add(base.parent)
        folder = tmp_path / "models"
        folder.mkdir()
        command = [base / "bin/python", "-B", "-m", "stand_in_models.make", folder, *models]
        subprocess.run(command, cwd=SUPPORT, check=True)
        for repo in folder.glob("*/*"):
            files = {str(path.relative_to(repo)): path.read_bytes() for path in repo.rglob("*.*")}
            name = str(repo.relative_to(folder))
            hub.push(name, files, gated=name in challenge.config.shared_models)
        return challenge

    return push


@pytest.fixture
def scored(machine, hub):
    def run(challenge, task, files):
        hub.push("ada/vqa", files, gated=True)
        seen = []
        result = evaluate(challenge, challenge.config.task(task), machine, "ada/vqa", report=seen.append)
        assert result.failure is None, seen[-1].log + seen[-1].hidden_log
        assert result.record.packages_as_of is None
        return result

    return run


def with_dark_and_light_images(challenge, folder):
    rows = "img_id,question,answer\n"
    for number in range(8):
        is_light = number % 2
        Image.new("L", (8, 8), 240 * is_light + number).save(folder / f"s{number}.png")
        rows += f"s{number},How bright is it?,{'light' if is_light else 'dark'}\n"
    (folder / "rows.csv").write_text(rows)
    load(challenge, folder / "rows.csv", EVEN_CUT, overwrite=True)
    return challenge


def medico(folder, preset):
    # Changed images have tests of their own, and would start each script once more.
    challenge = from_preset(folder / "c", preset, "\nperturbations =", "\n# perturbations =", keep_base=True)
    source = kvasir_x1(folder, 8)
    pd.read_parquet(source).assign(answer="dark light").to_parquet(source)
    load(challenge, source, EVEN_CUT)
    return challenge


def test_florence_goes_from_the_form_to_the_board_with_no_requirements(push_models, browser, hub, tmp_path):
    challenge = with_dark_and_light_images(from_preset(tmp_path / "c", "gi-2026", keep_base=True), tmp_path)
    challenge = push_models(challenge, "florence")
    hub.push("ada/vqa", {"submission_task1.py": official_template("gi-2026/submission_task1")}, gated=True)
    with Served(["serve", challenge.folder], tmp_path / "log", env=hub.environment) as server:
        ada = signed_in_page(browser, server, "ada", "Submit")
        expect(ada.locator("#submit")).to_contain_text("transformers==4.49.0")
        ada.get_by_label("Repo", exact=True).fill("ada/vqa")
        ada.get_by_role("button", name="Submit repo").click()
        ended = ada.locator("#submit article[data-state=scored], #submit article[data-state=failed]")
        expect(ended).to_contain_text("ada/vqa", timeout=600_000)
        screenshot(ada, "locked-base")
        client = server.client("ada")
        (run,) = client.get("/api/v1/submissions").json()[0]["runs"]
        assert run["state"] == "scored", client.get(f"/api/v1/runs/{run['id']}/log").text
        (row,) = until(lambda: [row for row in server.board() if row["team"] == "ada"])
    assert row["scores"]["f1"] == 1


def test_the_florence_stand_in_fails_on_transformers_5_as_florence_does():
    from tests.support.stand_in_models.florence_configuration import BrightnessConfig

    with pytest.raises(AttributeError, match="no attribute 'forced_bos_token_id'"):
        BrightnessConfig()


def test_gi_2025_runs_both_templates_and_both_starters(push_models, scored, tmp_path):
    challenge = with_dark_and_light_images(gi_challenge(tmp_path, keep_base=True), tmp_path)
    challenge = push_models(challenge, "florence", "diffusion", "blip")
    answers = scored(challenge, 1, {"submission_task1.py": official_template("gi-2025/submission_task1")})
    assert answers.scores[Split.PUBLIC].scores["accuracy"] == 1
    images = scored(challenge, 2, {"submission_task2.py": official_template("gi-2025/submission_task2")})
    assert "waitwhoami/sd-kvasir-imagen-demo" in images.record.models
    for task in challenge.config.tasks:
        result = scored(challenge, task.number, starter_files(task.starter, task.number))
        assert task.rank_by in result.scores[Split.PUBLIC].scores


@pytest.mark.parametrize(
    ("preset", "model", "model_id"),
    [
        ("medico-2025", "florence", "SushantGautam/Florence-2-vqa-demo"),
        ("medico-2026", "qwen", "sosoai/qwen3_vl_2b_lora_v1"),
    ],
)
def test_medico_runs_both_templates_and_its_starter(
    scoring_data, reader_model, push_models, scored, tmp_path, preset, model, model_id
):
    challenge = push_models(medico(tmp_path, preset), model, "paligemma", "blip")
    plain = scored(challenge, 1, {"submission_task1.py": official_template(f"{preset}/submission_task1")})
    assert model_id in plain.record.models
    script = official_template(f"{preset}/submission_task1_swift")
    swift = scored(challenge, 1, {"submission_task1.py": script})
    assert "SushantGautam/Kvasir-VQA-x1-pali3b-lora" in swift.record.models
    starter = scored(challenge, 1, starter_files(challenge.config.task(1).starter, 1))
    assert "Salesforce/blip-vqa-base" in starter.record.models
