"""Scores of a run's generated images."""

import io
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from evaluator.challenge.features import batches, encoder_of, real_features
from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import TestSet
from evaluator.kinds.base import Collected, as_file
from evaluator.kinds.faults import Fault
from evaluator.media.pixels import open_rgb
from evaluator.metrics.generated.images import ImageSets
from evaluator.scoring.scores import Measured, measure


class Generated:
    """A collected output. It stays on disk where it is given as a path, since it may have gigabytes."""

    def __init__(self, output: Collected | Path) -> None:
        self._archive = zipfile.ZipFile(output if isinstance(output, Path) else as_file(output))
        self.names = sorted(self._archive.namelist())

    def open(self, name: str) -> Image.Image:
        content = io.BytesIO(self.read(name))
        try:
            return open_rgb(content)
        except (OSError, ValueError, SyntaxError):
            raise Fault.IMAGE_DAMAGED.failed(f"{name} could not be decoded.") from None

    def checks(self, names: Sequence[str]) -> list[int]:
        """The same for two outputs that have the same images."""
        return [self._archive.getinfo(name).CRC for name in names]

    def read(self, name: str) -> bytes:
        return self._archive.read(name)


def score_images(
    challenge: Challenge, test_set: TestSet, generated: Generated, images_of: Sequence[Sequence[str]]
) -> Measured:
    """`images_of` names each item's generated images."""
    task, items = test_set.task, test_set.items
    forms: set[str] = {metric.reads for metric in task.scorers}
    encoders = {reads: encoder_of(challenge, task, reads) for reads in forms}
    encoded: dict[str, dict[str, Any]] = {reads: {} for reads in encoders}
    for names in batches([name for own in images_of for name in own]):
        images = [generated.open(name) for name in names]
        for reads, encoder in encoders.items():
            encoded[reads].update(zip(names, encoder.encode(images), strict=True))
    answers = {}
    for reads, ours in encoded.items():
        real = real_features(
            challenge, task, reads, (name for item in items for name in item.reference_media)
        )
        # Prompts share real images, so thumbnails are listed and not copied into arrays.
        stack: Any = list if reads == "pixels" else partial(np.array, dtype=np.float64)
        answers[reads] = [
            ImageSets(
                stack([ours[name] for name in own]),
                stack([real[name] for name in item.reference_media]),
            )
            for item, own in zip(items, images_of, strict=True)
        ]
    return measure(task, items, answers)
