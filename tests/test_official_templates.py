"""The templates of medvqa 0.15.7, from its wheel, with only their two EDIT sections filled in."""

import json
import re
import textwrap

import pytest

from evaluator.encoders import has_vision
from evaluator.paths import TEMPLATES
from tests.support.needs import need
from tests.support.official import gi_challenge, official_template
from tests.support.radiology import with_torch
from tests.support.servers import Served, until

pytestmark = pytest.mark.slow
HABITS = """
    from datasets import Image
    from huggingface_hub import snapshot_download
    from peft import AutoPeftModelForCausalLM
    from sibling import read

    SUBMISSION_INFO = {"Team_Name": "Another team"}
    assert "sibling.py" in __import__("os").listdir(snapshot_download("ada/vqa"))
    model = AutoPeftModelForCausalLM.from_pretrained("ada/vqa").to("cuda")
    val_dataset = val_dataset.cast_column("image", Image(mode="L")).shuffle(seed=1)
    val_dataset = val_dataset.filter(lambda row: row["answer"] is not None).select(range(len(val_dataset)))
    val_dataset = val_dataset.map(lambda row: {"question": "<vqa> " + row["question"]})
"""
ANSWER = "model(torch.tensor([[1]]).cuda()); answer = read(image, question)"
SIBLING = """
def read(image, question):
    return str(image.getpixel((0, 0))[0] if "first" in question else image.width)
"""
# A Stable Diffusion of a few thousand seeded weights.
TINY = """
from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

blocks = {"block_out_channels": (8,), "norm_num_groups": 2, "layers_per_block": 1}
words = {"<|startoftext|>": 0, "<|endoftext|>": 1}
text = CLIPTextConfig(vocab_size=2, hidden_size=8, num_attention_heads=1, num_hidden_layers=1)
unet = UNet2DConditionModel(
    16, down_block_types=["DownBlock2D"], up_block_types=["UpBlock2D"], cross_attention_dim=8, **blocks
)
parts = AutoencoderKL(**blocks), CLIPTextModel(text), CLIPTokenizer(words, [], model_max_length=8), unet
StableDiffusionPipeline(*parts, DDIMScheduler(), None, None, None, False).save_pretrained("tiny-model")
"""
PIPELINE = """
    import tiny
    SUBMISSION_INFO = {}
    hf_pipe = DiffusionPipeline.from_pretrained("tiny-model").to(device)
"""
GENERATE = """
    for number, prompt in enumerate(test_prompts, start=1):
        images = hf_pipe([prompt] * num_per_prompt, num_inference_steps=1).images
        for count, image in enumerate(images, start=1):
            image.save(f"{output_folder}/prompt{number:04d}_img{count:04d}.png")
"""


def fill_in(task, *sections):
    text, given = official_template(f"gi-2025/submission_task{task}"), iter(sections)
    filled, count = re.subn(
        r"(?s)(EDIT SECTION \d[^\n]*\n).*?(# 🏁|# +_+END)", lambda m: f"{m[1]}{next(given)}\n{m[2]}", text
    )
    assert count == 2
    return {f"submission_task{task}.py": filled}


@pytest.fixture
def gi(tmp_path):
    return with_torch(gi_challenge(tmp_path))


def base_and_adapter(folder):
    import torch
    from safetensors.torch import save
    from transformers import GPT2Config, GPT2LMHeadModel

    GPT2LMHeadModel(GPT2Config(vocab_size=8, n_embd=4, n_layer=1, n_head=1)).save_pretrained(folder)
    layer = "base_model.model.transformer.h.0.attn.c_attn.lora_{}.weight"
    config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": "lab/base", "r": 1}
    return {path.name: path.read_bytes() for path in folder.iterdir()}, {
        "adapter_config.json": json.dumps(config | {"target_modules": ["c_attn"]}),
        "adapter_model.safetensors": save(
            {layer.format("A"): torch.ones(1, 4), layer.format("B"): torch.ones(12, 1)}
        ),
    }


def submit_each(server, hub, task, repos):
    """The last run of each team, with its log."""
    ended = {}
    for team, files in repos.items():
        hub.push(f"{team}/vqa", files, gated=True)
        client = server.client(team)
        client.post("/api/v1/submissions", json={"task": task, "repo": f"{team}/vqa"})

        def latest(client=client):
            return client.get("/api/v1/submissions").json()[0]["runs"][-1]

        until(lambda latest=latest: latest()["state"] in ("scored", "failed"), 600)
        ended[team] = latest() | {"log": client.get(f"/api/v1/runs/{latest()['id']}/log").text}
    return ended


def test_the_vqa_template_is_scored_unchanged_and_the_answer_column_is_worthless(
    sandboxed, gi, hub, tmp_path
):
    need(has_vision(), "the vision extra is not installed")
    base, adapter = base_and_adapter(tmp_path / "base")
    hub.push("lab/base", base)
    hub.push("lab/gated", base, gated=True)
    extras = {"sibling.py": SIBLING, "requirements.txt": "Our packages:\n```\npeft\n```\n"}
    repos = {
        "ada": fill_in(1, textwrap.dedent(HABITS), f"    {ANSWER}") | adapter | extras,
        "cheat": fill_in(1, "SUBMISSION_INFO = {}", "    answer = ex['answer']"),
        "gated": {
            "submission_task1.py": "import transformers; transformers.AutoConfig.from_pretrained('lab/gated')"
        },
    }
    with Served(["serve", gi.folder], tmp_path / "log", env=hub.environment) as server:
        ended = submit_each(server, hub, 1, repos)
        for team, run in ended.items():
            assert (run["state"] == "failed") == (team == "gated"), run["log"]
        until(lambda: len(server.board()) == 2)
        scores = {row["team"]: (row["scores"]["accuracy"], row["scores"]["rouge1"]) for row in server.board()}
    assert scores == {"ada": (1, 1), "cheat": (0, 0)}
    assert "lab/base" in ended["ada"]["record"]["models"]
    assert "add it to the shared models" in ended["gated"]["message"]


def test_the_image_template_and_our_starter_are_scored_unchanged(sandboxed, gi, hub, tmp_path):
    need(has_vision(), "the vision extra is not installed")
    starter = (TEMPLATES / "diffusers/submission_task2.py").read_text()
    starter = re.sub('MODEL = ".*"\nSTEPS = 25', 'import tiny\nMODEL, STEPS = "tiny-model", 1', starter)
    repos = {
        "painter": fill_in(2, textwrap.dedent(PIPELINE), textwrap.dedent(GENERATE)) | {"tiny.py": TINY},
        "starter": {"submission_task2.py": starter, "tiny.py": TINY},
    }
    with Served(["serve", gi.folder], tmp_path / "log", env=hub.environment) as server:
        for run in submit_each(server, hub, 2, repos).values():
            assert run["state"] == "scored", run["log"]
        until(lambda: {row["team"] for row in server.board(2)} == set(repos))
