"""The demo's prompts, with the images that play the part of real ones."""

from itertools import product
from pathlib import Path

import numpy as np

from evaluator.demo.painter.submission_task2 import COLOURS, COLUMNS, ROWS, paint
from evaluator.items import Item, Split
from evaluator.media.images import store_image

_OBJECTIVES = {
    Split.SAMPLE: range(1),
    Split.TRAIN: range(1, 3),
    Split.PUBLIC: range(3, 7),
    Split.PRIVATE: range(7, 9),
}
_REAL_IMAGES = 10


def draw_prompts(split: Split, seed: int, media: Path) -> list[Item]:
    lesions = np.random.default_rng(seed).permutation(list(product(COLOURS, ROWS, COLUMNS)))
    items = []
    for objective in _OBJECTIVES[split]:
        colour, row, column = lesions[objective]
        wordings = (
            f"A scan with one {colour} lesion at the {row}-{column}.",
            f"Show the organ with a single lesion, {colour}, in its {row}-{column} part.",
        )
        random = np.random.default_rng([seed, 2, objective])
        count = 0 if split == Split.SAMPLE else _REAL_IMAGES
        real = tuple(store_image(paint(wordings[0], random, skill=3), media) for _ in range(count))
        names = tuple(f"scan-{objective}-{number}" for number in range(count))
        for number, prompt in enumerate(wordings, start=2 * objective + 1):
            inputs = {"prompt": prompt, "number": number}
            items.append(Item(str(number), f"pair-{objective}", split, inputs, names, reference_media=real))
    return items
