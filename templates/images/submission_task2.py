"""A starter for generating images. Change `generate`, and list its packages in requirements.txt."""

import json
import os
from pathlib import Path

from PIL import Image


def generate(prompt: str) -> Image.Image:
    """Your model goes here."""
    return Image.effect_noise((256, 256), 40)


if __name__ == "__main__":
    (output := Path("generated_images")).mkdir(exist_ok=True)
    lines = Path(os.environ["MEDVQA_INPUT"], "metadata.jsonl").read_text("utf-8").splitlines()
    for row in map(json.loads, lines):
        for number in range(1, row["images"] + 1):
            generate(row["prompt"]).save(output / f"prompt{row['index'] + 1:04d}_img{number:04d}.png")
