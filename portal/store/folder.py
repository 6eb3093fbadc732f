"""A portal's data folder."""

from pathlib import Path

from evaluator.errors import InputError
from portal.store.writes import writes_in

DATABASE, FILES = "portal.sqlite", "files"


def data_folder(challenge: Path, chosen: Path | None = None) -> Path:
    return chosen or challenge / "state"


def existing_data_folder(challenge: Path, chosen: Path | None = None) -> Path:
    data = data_folder(challenge, chosen)
    if not (data / DATABASE).exists():
        raise InputError(f"{data} holds no portal's data. Name its folder with --data-dir.")
    require_its_database(data)
    return data


def require_its_database(data: Path) -> None:
    """Or a challenge that has lost it would silently begin again."""
    if writes_in(data / DATABASE) == 0 and any(data.glob(f"{FILES}/runs/*")):
        raise InputError(
            f"{data / DATABASE} is gone or empty, though {data} has the files of runs. Move the folder away, "
            "then restore a backup or begin again."
        )
