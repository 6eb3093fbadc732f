"""Scores of a run's generated images."""

import io
import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from evaluator.challenge.config import Task
from evaluator.challenge.features import batches, encoder_of, real_features
from evaluator.challenge.folder import Challenge
from evaluator.errors import Failed, Reason
from evaluator.items import Item
from evaluator.kinds.images import image_names
from evaluator.media.pixels import open_rgb
from evaluator.metrics.images import ImageSets
from evaluator.scoring.scores import Measured, measure


class Generated:
    """A collected output. It stays on disk where it is given as a path, since it may have gigabytes."""

    def __init__(self, task: Task, keys: Sequence[str], output: bytes | Path) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(output) if isinstance(output, bytes) else output)
        self.names = {key: image_names(index, task.limits) for index, key in enumerate(keys)}
        if set(self._archive.namelist()) != {name for names in self.names.values() for name in names}:
            raise Failed(
                Reason.PLATFORM_ERROR, "The number of images for a prompt was changed after this run."
            )

    def open(self, name: str) -> Image.Image:
        return open_rgb(io.BytesIO(self.read(name)))

    def checks(self, key: str) -> list[int]:
        """The same for two outputs that have the same images for a prompt."""
        return [self._archive.getinfo(name).CRC for name in self.names[key]]

    def read(self, name: str) -> bytes:
        return self._archive.read(name)


def score_images(challenge: Challenge, task: Task, items: Sequence[Item], generated: Generated) -> Measured:
    forms: set[str] = {metric.reads for metric in task.scorers}
    encoders = {reads: encoder_of(challenge, task, reads) for reads in forms}
    encoded: dict[str, dict[str, Any]] = {reads: {} for reads in encoders}
    for names in batches([name for item in items for name in generated.names[item.key]]):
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
                stack([ours[name] for name in generated.names[item.key]]),
                stack([real[name] for name in item.reference_media]),
            )
            for item in items
        ]
    return measure(task, items, answers)
