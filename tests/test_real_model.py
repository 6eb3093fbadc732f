import io
import json
import shutil
from dataclasses import replace

import pytest
from PIL import Image

from evaluator.challenge.folder import Challenge
from evaluator.hub import Hub
from evaluator.items import Item, Split
from evaluator.media.images import store_image
from evaluator.paths import TEMPLATES
from evaluator.pipeline import evaluate
from tests.support.radiology import TORCH, model_written_question, radiology_images
from tests.support.servers import medvqa

pytestmark = pytest.mark.slow
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
OFFLINE_CHECK = """
import PIL, socket
interfaces = [name for _, name in socket.if_nameindex()]
print("pillow", PIL.__version__, "interfaces", interfaces, os.getenv("https_proxy"))
"""


@pytest.mark.heavy
def test_blip_is_scored_offline_on_real_images_with_the_teams_pin(
    scoring_data, sandboxed, challenge, tmp_path
):
    config = challenge.folder / "challenge.toml"
    config.write_text(config.read_text().replace('"numpy"', f'"{TORCH}", "transformers"'))
    challenge = Challenge(challenge.folder)
    items = []
    for name, data in radiology_images(scoring_data).items():
        kind, question, answer = model_written_question(name)
        media = store_image(Image.open(io.BytesIO(data)), challenge.media)
        groups = {"question_type": (kind,)}
        items.append(Item(name, name, Split.PUBLIC, {"question": question}, (answer,), groups, (media,)))
    (challenge.folder / "data/task1/private.parquet").unlink()
    challenge.write_split(1, Split.PUBLIC, items)
    repo = shutil.copytree(TEMPLATES / "transformers", tmp_path / "repo")
    with (repo / "submission_task1.py").open("a") as script:
        script.write(OFFLINE_CHECK)
    (repo / "requirements.txt").write_text("pillow==11.3.0\ntorch\ntransformers\n")

    seen = []
    machine = replace(sandboxed, hub=Hub(folders={"lab/blip": repo}))
    result = evaluate(challenge, challenge.config.task(1), machine, "lab/blip", report=seen.append)

    assert result.failure is None, seen[-1].log + seen[-1].hidden_log
    print(result.scores, result.record.seconds)
    assert "76/76" in seen[-1].hidden_log
    assert "pillow 11.3.0 interfaces ['lo'] None" in seen[-1].hidden_log
    assert len(result.record.models["Salesforce/blip-vqa-base"]) == 40
    # No one answer is right for more than a fifth of these, so the model has seen the right pixels.
    assert result.scores[Split.PUBLIC].by_group["question_type"]["body part"]["accuracy"] > 0.2


@pytest.mark.heavy
def test_a_model_that_is_entered_with_no_code_is_scored_offline(sandboxed, challenge, tmp_path):
    config = challenge.folder / "challenge.toml"
    config.write_text(config.read_text().replace('"numpy"', f'"{TORCH}", "transformers"'))
    challenge, repo, seen = Challenge(challenge.folder), tmp_path / "repo", []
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
