"""Which weights a task's `encoder` stands for."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HFValidationError

from evaluator.errors import InputError
from evaluator.paths import write_whole


def pinned_encoder(challenge: Path, encoder: str) -> str:
    """With a folder's checksum, or with a model's commit once that is known."""
    if encoder and (folder := challenge / encoder).is_dir():
        files = sorted(
            path
            for path in folder.rglob("[!.]*")
            if path.is_file() and ".cache" not in path.relative_to(folder).parts
        )
        return f"{encoder}@{files_checksum(files)}"
    pin = feature_file(challenge, encoder, ".txt")
    return pin.read_text() if pin.exists() else encoder


def files_checksum(files: Sequence[Path]) -> str:
    return hashlib.sha256("".join(map(file_checksum, files)).encode()).hexdigest()[:12]


def file_checksum(path: Path) -> str:
    status = path.stat()
    return _checksum(path, status.st_mtime_ns, status.st_size)


def pin_encoder(challenge: Path, encoder: str) -> str:
    """What to load. The first use fixes the commit, so that all teams are scored with the same weights."""
    folder = challenge / encoder
    if folder.is_dir():
        return str(folder)
    pin = feature_file(challenge, encoder, ".txt")
    if not pin.exists():
        model, _, revision = encoder.partition("@")
        try:
            commit = Path(hf_hub_download(model, "config.json", revision=revision or None)).parent.name
        except (OSError, EntryNotFoundError, HFValidationError) as error:
            raise InputError(f"The encoder {model} cannot be downloaded ({type(error).__name__}).") from None
        write_whole(pin, f"{model}@{commit}".encode(), durable=True)
    return pin.read_text()


def feature_file(challenge: Path, encoder: str, suffix: str) -> Path:
    return challenge / "data" / "features" / (hashlib.sha256(encoder.encode()).hexdigest()[:16] + suffix)


@cache
def _checksum(path: Path, written: int, size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
