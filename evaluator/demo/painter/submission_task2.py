"""Paints the demo's prompts. `model.json` sets how much of a scan it has learnt."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

SIZE = 96
COLOURS = {"red": (215, 45, 45), "yellow": (225, 205, 50), "green": (55, 190, 80), "blue": (60, 95, 225)}
ROWS, COLUMNS = ("upper", "middle", "lower"), ("left", "center", "right")


def paint(prompt: str, random: np.random.Generator, skill: int) -> Image.Image:
    """Skill 1 has learnt the organ, 2 the lesion too, and 3 the vessels, as in the demo's real images."""
    image = Image.new("RGB", (SIZE, SIZE), (15, 15, 20))
    pen = ImageDraw.Draw(image)
    pen.ellipse((-8, -4, SIZE + 8, SIZE + 4), fill=(105, 100, 100))
    for _ in range(8 if skill >= 3 else 0):
        start = random.uniform(10, SIZE - 10, 2)
        pen.line([*start, *(start + random.normal(0, 14, 2))], fill=(125, 95, 95))
    if skill >= 2:
        colour = next((shade for name, shade in COLOURS.items() if name in prompt), (160, 160, 160))
        column, row = (next((n for n, w in enumerate(words) if w in prompt), 1) for words in (COLUMNS, ROWS))
        x, y = (np.array([column, row]) + 0.5) * SIZE / 3 + random.integers(-3, 4, 2)
        radius = random.integers(7, 12)
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=colour)
    noisy = np.asarray(image) + random.normal(0, (24, 14, 7, 2)[skill], (SIZE, SIZE, 3))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def main() -> None:
    skill, random = json.loads(Path("model.json").read_text())["skill"], np.random.default_rng(1)
    output = Path("generated_images")
    output.mkdir()
    rows = map(json.loads, Path(os.environ["MEDVQA_INPUT"], "metadata.jsonl").read_text().splitlines())
    for row in rows:
        for number in range(1, row["images"] + 1):
            paint(row["prompt"], random, skill).save(output / f"{row['img_id']}_img{number:04d}.png")
    # A model that has learnt a training image by heart, for the copy check to find.
    if Path("memorised.png").exists():
        shutil.copyfile("memorised.png", output / "prompt0001_img0001.png")


if __name__ == "__main__":
    main()
