"""The features of a challenge's real images, computed once and kept beside them."""

import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from evaluator.challenge.config import Task
from evaluator.challenge.encoder_pins import feature_file, pin_encoder, pinned_encoder
from evaluator.challenge.folder import Challenge
from evaluator.encoders import Encoder, load_encoder
from evaluator.media.pixels import open_rgb
from evaluator.paths import write_whole

BATCH = 16


def encoder_of(challenge: Challenge, task: Task, reads: str) -> Encoder:
    return load_encoder(reads, pin_encoder(challenge.folder, task.encoder) if reads == "encoder" else "")


def real_features(
    challenge: Challenge,
    task: Task,
    reads: str,
    media: Iterable[str],
    on_image: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """By stored file. Thumbnails are quick to make again, and are not kept."""
    encoder = encoder_of(challenge, task, reads)
    weights = pinned_encoder(challenge.folder, task.encoder) if reads == "encoder" else reads
    path = feature_file(challenge.folder, weights, ".npz")
    known = {}
    if path.exists():
        with np.load(path) as stored:
            known = dict(zip(stored["media"].tolist(), stored["features"], strict=True))
    lacking = sorted(set(media) - known.keys())
    for names in batches(lacking):
        known.update(zip(names, encoder.encode([open_rgb(challenge.media / n) for n in names]), strict=True))
        for _ in names:
            on_image()
    if lacking and reads != "pixels":
        buffer = io.BytesIO()
        np.savez(buffer, media=list(known), features=np.stack(list(known.values())))
        write_whole(path, buffer.getvalue())
    return known


def batches(names: Sequence[str]) -> list[Sequence[str]]:
    return [names[start : start + BATCH] for start in range(0, len(names), BATCH)]
