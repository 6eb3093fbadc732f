import io
import json
import time
import zipfile
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from PIL import Image
from playwright.sync_api import expect

from evaluator.hub import Hub
from evaluator.items import Item, Split
from evaluator.media.images import store_image
from evaluator.paths import TEMPLATES
from evaluator.pipeline import evaluate
from tests.support.cards import ALL_FOUR
from tests.support.pages import screenshot, signed_in_page
from tests.support.populations import reliance_of, row, set_of
from tests.support.radiology import model_written_question, radiology_images, with_torch
from tests.support.servers import Served, last_run, medvqa, until

pytestmark = pytest.mark.slow
ALL_IMAGES = 76
BLIP = "Salesforce/blip-vqa-base"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
OFFLINE_CHECK = """
import PIL, socket
interfaces = [name for _, name in socket.if_nameindex()]
print("pillow", PIL.__version__, "interfaces", interfaces, os.getenv("https_proxy"))
"""


def radiology_challenge(challenge, scoring_data, count):
    """Every third image is private."""
    challenge, items = with_torch(challenge), []
    for number, (name, data) in enumerate(list(radiology_images(scoring_data).items())[:count]):
        kind, question, answer = model_written_question(name)
        media = store_image(Image.open(io.BytesIO(data)), challenge.media)
        split, groups = Split.PUBLIC if number % 3 else Split.PRIVATE, {"question_type": (kind,)}
        items.append(Item(name, name, split, {"question": question}, (answer,), groups, (media,)))
    for split in (Split.PUBLIC, Split.PRIVATE):
        challenge.write_split(1, split, [item for item in items if item.split == split])
    return challenge


def push_blip(hub):
    repo = {path.name: path.read_text() for path in (TEMPLATES / "transformers").glob("*.py")}
    repo["submission_task1.py"] += OFFLINE_CHECK
    hub.push("ada/blip", repo | {"requirements.txt": "pillow==11.3.0\ntorch\ntransformers\n"}, gated=True)
    weights = Path(snapshot_download(BLIP, allow_patterns=["*.json", "*.txt", "*.safetensors"]))
    hub.push(BLIP, {path.name: path.read_bytes() for path in weights.iterdir()})


@pytest.mark.parametrize("images", [3, pytest.param(ALL_IMAGES, marks=pytest.mark.heavy)])
def test_blip_goes_from_the_form_to_its_card_and_the_report_on_real_images(
    scoring_data, sandboxed, browser, hub, challenge, tmp_path, images
):
    challenge = radiology_challenge(challenge, scoring_data, images)
    # Fewer than ten private images are asked for their body part.
    file = challenge.folder / "challenge.toml"
    file.write_text(file.read_text().replace("[[tasks]]", f"[[tasks]]\nleast_group = 1\n{ALL_FOUR}"))
    audit = medvqa("audit", challenge.folder, "--task=1", "--examples", tmp_path / "examples.png")
    assert audit.returncode == 0, audit.stderr
    public_rows, private_rows = (len(challenge.items(1, split)) for split in (Split.PUBLIC, Split.PRIVATE))
    push_blip(hub)
    env = hub.environment | {"MEDVQA_ORGANIZERS": "chair"}
    with Served(["serve", challenge.folder], tmp_path / "log", env=env) as server:
        ada, chair = signed_in_page(browser, server, "ada", "Submit"), server.client("chair")

        def get(path):
            return chair.get(f"/api/v1/{path}").raise_for_status()

        ada.get_by_label("Repo", exact=True).fill("ada/blip")
        ada.get_by_role("button", name="Submit repo").click()
        ended = ada.locator("#submit article[data-state=scored], #submit article[data-state=failed]")
        expect(ended).to_contain_text("ada/blip", timeout=900_000)
        (entry,) = server.client("ada").get("/api/v1/submissions").json()
        (run,) = entry["runs"]
        log = get(f"runs/{run['id']}/hidden-log").text
        assert run["state"] == "scored", get(f"runs/{run['id']}/log").text + log
        assert f"{public_rows}/{public_rows}" in log and "pillow 11.3.0 interfaces ['lo'] None" in log
        assert {name: len(commit) for name, commit in run["record"]["models"].items()} == {BLIP: 40}

        until(server.board)
        ada.goto(f"{server.url}/entries/{entry['id']}")
        screenshot(ada, "blip-card")
        print(card := ada.inner_text("main"))
        for words in ("body part", "JPEG", "noise", "contrast", "turn", "A question"):
            assert words in card

        hub.repos.pop("ada/blip")
        closed = [{"name": "main", "closes": f"{datetime.now(UTC):%F %T} UTC"}]
        chair.post("/api/v1/admin/rules/phases", json={"value": closed}).raise_for_status()
        until(lambda: time.sleep(1) or get("admin/tasks/1/preview").json()["board"]["rows"], 600)
        final = last_run(chair, entry["id"])
        assert final["purpose"] == "private"
        assert f"{private_rows}/{private_rows}" in get(f"runs/{final['id']}/hidden-log").text
        (public,) = server.board()
        seen = get("admin/tasks/1/preview").json()["digest"]
        chair.post("/api/v1/admin/tasks/1/releases", json={"seen": seen}).raise_for_status()

        (private,) = get("tasks/1/releases").json()[0]["board"]["rows"]
        print(public["scores"], private["scores"], run["record"]["seconds"], final["record"]["seconds"])
        report = zipfile.ZipFile(io.BytesIO(get("admin/report.zip").content)).read("tables.md").decode()
        assert f"{private['scores']['accuracy']:.4f}" in report and "release 1" in report
        asked = Counter(
            i.split for i in challenge.hidden_items(1) if "body part" in i.groups["question_type"]
        )
        rows = {Split.PUBLIC: public, Split.PRIVATE: private}
        right = sum(rows[split]["by_group"]["question_type"]["body part"] * n for split, n in asked.items())
        if images == ALL_IMAGES:
            # No one answer is right for more than a fifth of these, so the model has seen the right pixels.
            assert right / asked.total() > 0.21
        ada.goto(server.url)
        expect(ada.locator("#leaderboard")).to_contain_text("Final results, release 1")
        screenshot(ada, "blip")
        ada.close()


def test_a_model_that_is_entered_with_no_code_is_scored_offline(sandboxed, reader_model, challenge, tmp_path):
    challenge, repo, seen = with_torch(challenge), tmp_path / "repo", []
    # Each row takes seconds, and with no more of them than the sample has, the model is loaded only twice.
    for split in (Split.PUBLIC, Split.PRIVATE):
        challenge.write_split(1, split, challenge.items(1, split)[:1])
    assert medvqa("new", repo, "--competition=demo", "--model", SMOLVLM).returncode == 0
    settings = {"dtype": "float32", "max_new_tokens": 3, "processor_options": {"do_image_splitting": False}}
    (repo / "model.json").write_text(json.dumps(json.loads((repo / "model.json").read_text()) | settings))
    # This model needs none, and the index has no build of it for a CPU build of torch.
    (repo / "requirements.txt").write_text(
        (repo / "requirements.txt").read_text().replace("torchvision\n", "")
    )

    machine = replace(sandboxed, hub=Hub(folders={"lab/smol": repo}))
    result = evaluate(challenge, challenge.config.task(1), machine, "lab/smol", report=seen.append)

    assert result.failure is None, seen[-1].log + seen[-1].hidden_log
    assert list(result.record.models) == [SMOLVLM]
    assert result.scores.keys() == {Split.PUBLIC, Split.PRIVATE}


@pytest.mark.heavy
def test_blips_reliance_agrees_with_a_second_run_on_shuffled_images(scoring_data):
    """Each question gets the image of another row that asks it, in 20 shuffles."""
    from transformers import BlipForQuestionAnswering, BlipProcessor

    processor, model = BlipProcessor.from_pretrained(BLIP), BlipForQuestionAnswering.from_pretrained(BLIP)
    images = radiology_images(scoring_data)
    items = [row(n, 0, *model_written_question(name)[1:]) for n, name in enumerate(images)]
    pictures = {
        i.media[0]: Image.open(io.BytesIO(data)) for i, data in zip(items, images.values(), strict=True)
    }

    @cache
    def blip(image, question):
        asked = processor(pictures[image].convert("RGB"), question, return_tensors="pt")
        return processor.decode(model.generate(**asked, max_new_tokens=5)[0], skip_special_tokens=True)

    def accuracy(shown):
        pairs = zip(items, shown, strict=True)
        return np.mean(
            [blip(one.media[0], item.inputs["question"]) == item.references[0] for item, one in pairs]
        )

    found = reliance_of(set_of(items), lambda rows: [blip(*one) for one in rows])
    random, shuffled = np.random.default_rng(0), []
    for _ in range(20):
        rivals = ([one for one in items if one.inputs == item.inputs and one != item] for item in items)
        shuffled.append(accuracy([own[random.integers(len(own))] for own in rivals]))
    anywhere = np.mean([accuracy([items[at] for at in random.permutation(len(items))]) for _ in range(20)])
    print(found, accuracy(items), np.mean(shuffled), anywhere)
    assert found.interval[0] < accuracy(items) - np.mean(shuffled) < found.interval[1]
