"""Real models with no script, from the form to a standing board, on real radiology images."""

import io
from pathlib import Path

import pytest
from huggingface_hub import model_info, snapshot_download
from PIL import Image
from playwright.sync_api import expect

from evaluator.challenge.folder import Challenge
from evaluator.items import Item, Split
from evaluator.media.images import store_image
from tests.support.challenges import CONFIG
from tests.support.models import STANDING, TAKES_MODELS
from tests.support.pages import inspect, signed_in_page
from tests.support.radiology import model_written_question, radiology_images, with_torch
from tests.support.servers import Served, transformers_serve, until

BLIP, SMOLVLM = "Salesforce/blip-vqa-base", "HuggingFaceTB/SmolVLM-256M-Instruct"
# With 17 tiles an image, SmolVLM would take half a minute for each on two cores.
TASK = TAKES_MODELS + (
    'published_splits = ["public"]\nfinal_split = "public"\ncontrol_rows = false\n'
    "asking = { max_new_tokens = 8, thinking_tokens = 0, processor_options = { do_image_splitting = false } }"
)
PAPER = "model,params,overall\nA paper's model,7B,60\n"


def standing_challenge(folder, scoring_data, count):
    folder.mkdir()
    top = STANDING + 'models.dataset = "lab/radiology"'
    (folder / "challenge.toml").write_text(CONFIG.format(top=top, task=TASK))
    challenge, items = with_torch(Challenge(folder)), []
    images = radiology_images(scoring_data)
    # Even a few then have answers that a model gets right.
    for name in sorted(images, key=lambda name: model_written_question(name)[2] not in ("yes", "hand"))[
        :count
    ]:
        kind, question, answer = model_written_question(name)
        media = store_image(Image.open(io.BytesIO(images[name])), challenge.media)
        items.append(
            Item(
                name,
                name,
                Split.PUBLIC,
                {"question": question},
                (answer,),
                {"question_type": (kind,)},
                (media,),
            )
        )
    challenge.write_split(1, Split.PUBLIC, items)
    return challenge


def mirror(hub, name):
    """Puts the real model, with what the real Hub says of it, on the stand-in."""
    info = model_info(name)
    folder = Path(snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.safetensors"]))
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    hub.push(name, files, card=info.card_data.to_dict(), parameters=info.safetensors.total)
    return folder


def unsplit_smolvlm(weights, tmp_path):
    folder = tmp_path / "SmolVLM-256M-Instruct"
    folder.mkdir()
    for path in weights.iterdir():
        (folder / path.name).symlink_to(path.resolve())
    settings = folder / "preprocessor_config.json"
    unsplit = settings.read_text().replace('"do_image_splitting": true', '"do_image_splitting": false')
    settings.unlink()
    settings.write_text(unsplit)
    return folder


@pytest.mark.parametrize("images", [3, pytest.param(76, marks=pytest.mark.heavy)])
def test_two_hub_models_and_an_endpoint_are_ranked_beside_a_paper(
    scoring_data, reader_model, sandboxed, browser, hub, tmp_path, images
):
    challenge = standing_challenge(tmp_path / "challenge", scoring_data, images)
    mirror(hub, BLIP)
    env = hub.environment | {"MEDVQA_ORGANIZERS": "chair"}
    with (
        transformers_serve(unsplit_smolvlm(mirror(hub, SMOLVLM), tmp_path)) as (url, served_name),
        Served(["serve", challenge.folder], tmp_path / "log", env=env) as server,
    ):
        ada, client = signed_in_page(browser, server, "ada", "Submit"), server.client("ada")
        for name in (SMOLVLM, BLIP):
            ada.get_by_label("Repo", exact=True).fill(f"https://huggingface.co/{name}")
            ada.get_by_role("button", name="Submit repo").click()
            ended = ada.locator("#submit article[data-state=scored], #submit article[data-state=failed]")
            expect(ended).to_contain_text(name, timeout=1_200_000)
            (run,) = client.get("/api/v1/submissions").json()[0]["runs"]
            assert run["state"] == "scored", client.get(f"/api/v1/runs/{run['id']}/log").text
        inspect(ada, "model-submitted")

        chair, asked = signed_in_page(browser, server, "chair", "Admin"), []
        chair.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
        chair.get_by_role("tab", name="Results").click()
        chair.get_by_text("Add an endpoint").click()
        chair.get_by_label("Name on the board").fill("SmolVLM")
        chair.get_by_label("Address", exact=True).fill(url)
        chair.get_by_label("The model's name there").fill(served_name)
        chair.get_by_label("Send it the public split").check()
        inspect(chair, "endpoint-form")
        chair.get_by_role("button", name="Try it, and show the cost").click()
        expect(chair.locator("#toast")).to_contain_text("It is queued", timeout=300_000)
        assert f"It will be sent {images} public rows" in asked[0]
        paper = f"/api/v1/admin/tasks/1/reported?name=paper.csv&percent=true&rows={images}"
        server.client("chair").post(paper, content=PAPER).raise_for_status()
        until(lambda: len(server.board()) == 3, 900)
        rows = {row["team"]: row for row in server.board()}

        ada.goto(server.url)
        expect(ada.locator("#ranking tbody tr")).to_have_count(5)
        inspect(ada, "standing-board")
        ada.get_by_label("Access").select_option("api")
        expect(ada.locator("#ranking tbody tr")).to_have_count(1)
        ada.goto(f"{server.url}/entries/{rows[BLIP]['submission']}")
        inspect(ada, "model-page")
        ada.goto(f"{server.url}/board/all")
        inspect(ada, "models-by-tasks")

    print({name: row["scores"] for name, row in rows.items()})
    assert rows[SMOLVLM]["scores"] == rows["SmolVLM (API)"]["scores"]
    assert all(row["scores"]["accuracy"] > 0 for row in rows.values())
    assert (rows[BLIP]["model"]["licence"], rows[BLIP]["model"]["parameters"]) == (
        "bsd-3-clause",
        384_673_596,
    )
