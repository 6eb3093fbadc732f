"""A sheet of the sample's images, each beside what the perturbations make of it."""

import io
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageDraw, ImageOps

from evaluator.answering.scans import load_scans, tiled
from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.items import Item, Split, with_arrays
from evaluator.perturbing.files import changed_file
from evaluator.perturbing.names import PERTURBATIONS, changed_name, recipe_and_file

_CASES, _SIDE, _HEADING, _MARGIN = 3, 320, 28, 6


def examples_sheet(challenge: Challenge, task: Task) -> bytes:
    """As a PNG. It shows all of ours, so that an organizer can choose among them."""
    given = map(task.given, challenge.items(task.number, Split.SAMPLE))
    items = list({item.picture: item for item in given if item.media}.values())[:_CASES]
    if not items:
        raise InputError(f"The sample of task {task.number} has no image to change.")
    names = ["original", *PERTURBATIONS, *task.own_perturbations]
    step = _SIDE + _MARGIN
    sheet = Image.new("RGB", (step * len(names), _HEADING + step * len(items)), "white")
    pen = ImageDraw.Draw(sheet)
    for column, name in enumerate(names):
        is_used = name == "original" or name in task.perturbations
        pen.text((column * step, 4), name if is_used else f"{name} (not used)", fill="black", font_size=16)
        for row, item in enumerate(items):
            if files := _files_of(item, name, seed=row):
                picture = ImageOps.contain(_picture(challenge.media, files, task), (_SIDE, _SIDE))
                sheet.paste(picture, (column * step, _HEADING + row * step))
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()


def _files_of(item: Item, name: str, seed: int) -> list[str]:
    if name in PERTURBATIONS:
        return [changed_name(image, name, seed) for image in item.images[:1]]
    return [
        image for image, _ in with_arrays(item.variants.get(name, item.media if name == "original" else ()))
    ][:1]


def _picture(media: Path, files: Sequence[str], task: Task) -> Image.Image:
    recipe, stored = recipe_and_file(files[0])
    with TemporaryDirectory() as folder:
        path = media / stored
        if recipe:
            path = Path(folder, stored)
            path.write_bytes(changed_file(media / stored, recipe))
        return tiled(load_scans([path], task.asking.window))
