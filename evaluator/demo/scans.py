"""Draws a synthetic scan, and the questions that its drawing answers."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from evaluator.demo.painter.submission_task2 import COLOURS, COLUMNS, ROWS, SIZE


@dataclass(frozen=True)
class DrawnQuestion:
    type: str
    text: str
    answer: str
    # Around what it asks about.
    boxes: tuple[tuple[float, ...], ...] = ()


def draw_scan(random: np.random.Generator) -> tuple[Image.Image, list[DrawnQuestion]]:
    """Each lesion has a cell of a 3 by 3 grid and a radius to itself, so no answer is in doubt."""
    image = Image.new("RGB", (SIZE, SIZE), (15, 15, 20))
    pen = ImageDraw.Draw(image)
    pen.ellipse((-8, -4, SIZE + 8, SIZE + 4), fill=(105, 100, 100))
    has_instrument = bool(random.random() < 0.4)
    if has_instrument:
        edge = int(random.choice([1, 2])) * SIZE // 3
        pen.line(
            (edge, SIZE, edge, int(random.integers(20, 60))),
            fill=(240,) * 3,
            width=int(random.integers(1, 4)),
        )
    count = int(random.choice(5, p=[0.15, 0.3, 0.25, 0.2, 0.1]))
    cells = random.choice(9, count, replace=False)
    radii = sorted(random.choice([2, 3, 4, 6, 8, 10], count, replace=False), reverse=True)
    colours = [str(name) for name in random.choice(list(COLOURS), count)]
    boxes = []
    for cell, radius, colour in zip(cells, radii, colours, strict=True):
        x, y = (np.array([cell % 3, cell // 3]) + 0.5) * SIZE / 3 + random.integers(-3, 4, 2)
        faded = np.array(COLOURS[colour]) + (105 - np.array(COLOURS[colour])) * random.uniform(0, 0.65)
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=tuple(map(int, faded)))
        boxes.append(tuple(map(float, (x - radius, y - radius, x + radius + 1, y + radius + 1))))
    noisy = np.asarray(image) + random.normal(0, 7, (SIZE, SIZE, 3))
    place = f"{ROWS[cells[0] // 3]}-{COLUMNS[cells[0] % 3]}" if count else "none"
    burden = "none" if count == 0 else "single" if count == 1 else "multiple"
    questions = [
        DrawnQuestion("yes/no", "Is there an instrument?", "yes" if has_instrument else "no"),
        DrawnQuestion("single choice", "Are the lesions single, multiple or none?", burden),
        DrawnQuestion(
            "multiple choice", "Which lesion colours are present?", "; ".join(sorted({*colours})) or "none"
        ),
        DrawnQuestion("colour", "What colour is the largest lesion?", colours[0] if count else "none"),
        DrawnQuestion("location", "Where is the largest lesion?", place, tuple(boxes[:1])),
        DrawnQuestion("count", "How many lesions are there?", str(count)),
    ]
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), questions
