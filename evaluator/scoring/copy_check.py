"""Each generated image's nearest neighbour among the training and reference images.

An encoder's features call two scans of one organ alike, so this compares the fine detail, which a copy keeps
through resizing and recompression and an honest image does not share.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, TypeAdapter
from scipy.ndimage import gaussian_filter

from evaluator.challenge.config import Task
from evaluator.challenge.features import batches
from evaluator.challenge.folder import Challenge
from evaluator.items import Split
from evaluator.media.pixels import open_rgb
from evaluator.scoring.generated import Generated

COPY_FROM_SIMILARITY = 0.8
_SIDE = 64
# Grey levels of detail that recompression could have made.
_NOISE = 2
_LEAST_FOR_A_MEAN = 10
_MOST_SHOWN = 6


class Neighbour(BaseModel):
    image: str
    # The stored file, its name in the source, and its split.
    media: str
    source_name: str
    split: Split
    similarity: float

    @property
    def is_copy(self) -> bool:
        return self.similarity >= COPY_FROM_SIMILARITY


NEIGHBOURS = TypeAdapter(list[Neighbour])


def shown_neighbours(found: list[Neighbour]) -> list[Neighbour]:
    """The first copies, or else the one nearest pair."""
    return [pair for pair in found if pair.is_copy][:_MOST_SHOWN] or found[:1]


def find_neighbours(challenge: Challenge, number: int, output: bytes | Path) -> list[Neighbour]:
    """The most similar come first. A flipped copy counts too."""
    generated = Generated(output)
    real = [
        (media, name, split_id.split)
        for split_id in challenge.stored(number)
        for media, name in {m: n for i in challenge.imported(split_id) for m, n in i.files.items()}.items()
    ]
    known = np.stack([_stored_detail(challenge.media / media) for media, _, _ in real])
    # What all real images share, such as an endoscope's frame, is no sign of copying.
    usual = known.mean(axis=0) * (len(real) >= _LEAST_FOR_A_MEAN)
    known = _directions(known - usual)
    found = []
    for names in batches(generated.names):
        ours = np.stack([_detail(generated.open(name)) for name in names])
        similarities = np.maximum(*(_directions(view - usual) @ known.T for view in (ours, ours[:, :, ::-1])))
        for name, row in zip(names, similarities, strict=True):
            media, source_name, split = real[row.argmax()]
            similarity = round(float(row.max()), 3)
            found.append(
                Neighbour(
                    image=name, media=media, source_name=source_name, split=split, similarity=similarity
                )
            )
    return sorted(found, key=lambda neighbour: -neighbour.similarity)


@cache
def _stored_detail(path: Path) -> NDArray[np.float32]:
    """A stored file is named by its pixels, so it is decoded once and not for every entry."""
    return _detail(open_rgb(path))


def _detail(image: Image.Image) -> NDArray[np.float32]:
    grey = np.asarray(image.convert("L").resize((_SIDE, _SIDE), Image.Resampling.LANCZOS), np.float32)
    detail = gaussian_filter(grey, 0.6) - gaussian_filter(grey, 1.5)
    # Divided by the local contrast, so that a few strong edges do not decide.
    return np.asarray(detail / (np.sqrt(gaussian_filter(detail**2, 2)) + _NOISE))


def _directions(details: NDArray[np.float32]) -> NDArray[np.float32]:
    rows = details.reshape(len(details), -1)
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6))


def copy_checked_tasks(challenge: Challenge) -> list[Task]:
    """Those that are scored against real images, which a generated one could copy."""
    return [task for task in challenge.ready_tasks if task.scored_by.reads != "text"]
