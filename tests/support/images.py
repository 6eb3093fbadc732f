"""A small challenge of generated images, and outputs for it."""

import io
import zipfile

import numpy as np
from PIL import Image

from evaluator.challenge.folder import Challenge
from evaluator.kinds.images import image_names
from evaluator.running.job import Outcome, Progress, Stage
from portal.scoring.loop import ScoringLoop
from tests.support.sources import load

TASK = """
[[tasks]]
number = 2
title = "Images"
kind = "images"
metrics = ["ssim"]
rank_by = "ssim"
direction = "higher"
limits.images_per_prompt = 2
"""
DINOV2 = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"

PAINTER = """
from PIL import Image
import os
os.mkdir("generated_images")
for row, _ in enumerate(open(os.environ["MEDVQA_INPUT"] + "/metadata.jsonl"), start=1):
    for number in (1, 2):
        Image.effect_noise((32, 32), 50).save(f"generated_images/prompt{row:04}_img{number:04}.png")
"""


def noise(seed, size=(40, 32)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (*size[::-1], 3), dtype=np.uint8))


def png(image, **options):
    image.save(buffer := io.BytesIO(), **{"format": "PNG"} | options)
    return buffer.getvalue()


def add_image_task(challenge, task=TASK):
    """Two public prompts with two real images each, and one sample prompt."""
    config = challenge.folder / "challenge.toml"
    config.write_text(config.read_text() + task)
    challenge = Challenge(challenge.folder)
    (source := challenge.folder.parent / "prompts").mkdir()
    for number in range(4):
        noise(number).save(source / f"CANARY-REAL-{number}.png")
    rows = "".join(f"Prompt {number // 2},CANARY-REAL-{number}\n" for number in range(4))
    (source / "public.csv").write_text(f"prompt,image\n{rows}")
    (source / "sample.csv").write_text("prompt\nA sample\n")
    for split in ("public", "sample"):
        load(challenge, source / f"{split}.csv", f"{split}=1", task=2)
    return challenge


def output_of(images, limits):
    """`images` holds each prompt's list."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for index, own in enumerate(images):
            for name, image in zip(image_names(index, limits), own, strict=True):
                archive.writestr(name, png(image))
    return buffer.getvalue()


def enter_images(driver, actor, draw):
    """`draw` gives an image for each number from 0."""
    submission, lease = driver.submit(actor, task=2), driver.queue.lease("runner")
    output = output_of(
        [[draw(2 * row), draw(2 * row + 1)] for row in range(lease.job.hidden.rows)], lease.job.limits
    )
    driver.queue.complete(lease, Outcome(progress=Progress(stage=Stage.RUN)), output)
    ScoringLoop(driver.portal, slow=driver.portal.scorer).score_waiting()
    return submission
