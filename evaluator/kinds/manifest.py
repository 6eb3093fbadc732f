"""A script's input folder, described so that any machine which has the media can lay it out."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from filelock import FileLock
from pydantic import BaseModel, Field

from evaluator.limits import MB
from evaluator.perturbing.names import RECIPE

# Smaller files are copied, because a link's inode number would show the order of import.
_LINK_FROM_BYTES = 16 * MB
MediaName = Annotated[str, Field(pattern=r"^[0-9a-f]{32}\.(png|npy|mp4|nii\.gz)$")]


class Manifest(BaseModel):
    """It holds no answer and no key."""

    metadata: str
    # Each file's name in the folder, and its stored name, which is a checksum of what it shows.
    files: dict[Annotated[str, Field(pattern=r"^images/\w[\w.]*$")], MediaName] = {}
    # By name in the folder, how a file is changed as it is laid out.
    recipes: dict[str, Annotated[str, Field(pattern=f"^{RECIPE}$")]] = {}
    is_hidden: bool = False
    # For a shard, the checksum of the whole run's inputs.
    shard_of: str = ""

    def lay_out(self, folder: Path, place: Callable[[str, Path], object]) -> Path:
        """Once. `place` puts a stored file, or a link to it, at a path."""
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                partial = folder.with_suffix(".partial")
                shutil.rmtree(partial, ignore_errors=True)
                (partial / "images" if self.files else partial).mkdir(parents=True)
                (partial / "metadata.jsonl").write_text(self.metadata, "utf-8")
                for name, stored in self.files.items():
                    place(stored, partial / name)
                    if name in self.recipes:
                        _change(partial / name, self.recipes[name])
                partial.rename(folder)
        return folder


def _change(path: Path, recipe: str) -> None:
    """It may be a link to the stored file, so it is replaced."""
    from evaluator.perturbing.files import changed_file

    content = changed_file(path, recipe)
    path.unlink()
    path.write_bytes(content)
    path.chmod(0o644)
    os.utime(path, (0, 0))


def linked_folders(inputs: Path) -> set[Path]:
    """Whoever reads the inputs must see these too."""
    return {path.readlink().parent for path in inputs.glob("images/*") if path.is_symlink()}


def place_copy(source: Path, target: Path) -> None:
    if source.stat().st_size >= _LINK_FROM_BYTES and source.stat().st_dev == target.parent.stat().st_dev:
        target.hardlink_to(source)
    else:
        shutil.copyfile(source, target)
    target.chmod(0o644)
    os.utime(target, (0, 0))
