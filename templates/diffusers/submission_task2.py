"""A starter that generates images with a pipeline from diffusers.

MODEL may be a public model, one that the challenge shares, or this repo's own ID. The rehearsal is online
and caches what it loads; the hidden run is offline, so load everything before the first prompt.
"""

import json
import os
from pathlib import Path

import torch
from diffusers import DiffusionPipeline

MODEL = "stable-diffusion-v1-5/stable-diffusion-v1-5"
STEPS = 25


def main() -> None:
    device, dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
    # The safety checker blacks out many medical images.
    pipeline = DiffusionPipeline.from_pretrained(MODEL, torch_dtype=dtype, safety_checker=None).to(device)
    pipeline.set_progress_bar_config(disable=True)

    (output := Path("generated_images")).mkdir(exist_ok=True)
    lines = Path(os.environ["MEDVQA_INPUT"], "metadata.jsonl").read_text("utf-8").splitlines()
    for row in map(json.loads, lines):
        seed = torch.Generator(device).manual_seed(row["index"])
        made = pipeline(
            row["prompt"], num_images_per_prompt=row["images"], num_inference_steps=STEPS, generator=seed
        )
        for number, image in enumerate(made.images, start=1):
            image.save(output / f"prompt{row['index'] + 1:04d}_img{number:04d}.png")
        print(f"{row['index'] + 1}/{len(lines)} prompts")


if __name__ == "__main__":
    main()
