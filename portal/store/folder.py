"""A portal's data folder."""

from pathlib import Path

from evaluator.errors import InputError

DATABASE, FILES = "portal.sqlite", "files"


def data_folder(challenge: Path, chosen: Path | None = None) -> Path:
    return chosen or challenge / "state"


def existing_data_folder(challenge: Path, chosen: Path | None = None) -> Path:
    if not ((data := data_folder(challenge, chosen)) / DATABASE).exists():
        raise InputError(f"{data} holds no portal's data. Name its folder with --data-dir.")
    return data
