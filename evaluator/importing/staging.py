"""An import that is made beside the challenge, to be looked at before it replaces anything."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from evaluator.challenge.folder import Challenge
from evaluator.challenge.split_files import LEDGER, apply_folder, files_of_splits, split_path
from evaluator.challenge.test_sets import SplitId

STAGED = "data/staged"


def staged_copy(challenge: Challenge) -> Challenge:
    """It shares the media, whose names are checksums, and starts with the same splits."""
    folder = challenge.folder
    discard_staged(folder)
    (folder / "data").mkdir(mode=0o700, exist_ok=True)
    (folder / STAGED / "data").mkdir(parents=True)
    shared = [path for path in folder.iterdir() if path.name != "data"]
    for path in (folder / "data/media", folder / "data/features"):
        path.mkdir(exist_ok=True)
        shared.append(path)
    for path in shared:
        (folder / STAGED / path.relative_to(folder)).symlink_to(path)
    for path in files_of_splits(folder):
        link = folder / STAGED / path.relative_to(folder)
        link.parent.mkdir(exist_ok=True)
        link.hardlink_to(path)
    return Challenge(folder / STAGED, challenge.config)


def keep_only(staged: Challenge, split_ids: Iterable[SplitId]) -> dict[str, Path]:
    """Returns the files that are new, by their names in a challenge's folder."""
    kept = {
        staged.folder / LEDGER,
        *(split_path(staged.folder, staged.as_filed(split_id)) for split_id in split_ids),
    }
    for path in set(files_of_splits(staged.folder)) - kept:
        path.unlink()
    return {path.relative_to(staged.folder).as_posix(): path for path in kept}


def splits_stamp(folder: Path) -> str:
    """It changes with any import."""
    return str([(path.name, path.stat().st_mtime_ns) for path in files_of_splits(folder)])


def apply_staged(folder: Path) -> None:
    apply_folder(folder / STAGED, folder)


def discard_staged(folder: Path) -> None:
    shutil.rmtree(folder / STAGED, ignore_errors=True)
