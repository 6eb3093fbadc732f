"""The features of a challenge's real images, computed once and kept beside them."""

import hashlib
import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HFValidationError

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.encoders import Encoder, load_encoder
from evaluator.errors import InputError
from evaluator.media.pixels import open_rgb
from evaluator.paths import write_whole

BATCH = 16


def pinned_encoder(challenge: Challenge, task: Task) -> str:
    """The task's encoder with its commit, once that is known."""
    pin = _file(challenge, task.encoder, ".txt")
    return pin.read_text() if pin.exists() else task.encoder


def encoder_of(challenge: Challenge, task: Task, reads: str) -> Encoder:
    if reads != "encoder":
        return load_encoder(reads)
    if (folder := challenge.folder / task.encoder).is_dir():
        return load_encoder(reads, str(folder))
    # The first use fixes the commit, so that all teams are scored with the same weights.
    if not (pin := _file(challenge, task.encoder, ".txt")).exists():
        model, _, revision = task.encoder.partition("@")
        try:
            commit = Path(hf_hub_download(model, "config.json", revision=revision or None)).parent.name
        except (OSError, EntryNotFoundError, HFValidationError) as error:
            raise InputError(f"The encoder {model} cannot be downloaded ({type(error).__name__}).") from None
        write_whole(pin, f"{model}@{commit}".encode(), durable=True)
    return load_encoder(reads, pin.read_text())


def real_features(
    challenge: Challenge,
    task: Task,
    reads: str,
    media: Iterable[str],
    on_image: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """By stored file. Thumbnails are quick to make again, and are not kept."""
    encoder = encoder_of(challenge, task, reads)
    path = _file(challenge, pinned_encoder(challenge, task) if reads == "encoder" else reads, ".npz")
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


def _file(challenge: Challenge, encoder: str, suffix: str) -> Path:
    return (
        challenge.folder / "data" / "features" / (hashlib.sha256(encoder.encode()).hexdigest()[:16] + suffix)
    )
