"""Finds the file that a table names, with or without its folder and its extension."""

import filecmp
import os
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from evaluator.benchmarks.image_cells import IMAGE_EXTENSION
from evaluator.errors import InputError, first_few
from evaluator.messages import OnServer

# AbdomenAtlas, which DeepTumorVQA uses, keeps each scan in a folder that has its name.
_SCAN_IN_FOLDER = "/ct"


class Finder:
    def __init__(self, root: Path, *, is_confined: bool = False) -> None:
        """With `is_confined`, a name cannot lead out of the root."""
        self._is_confined = is_confined
        if not root.is_dir():
            raise InputError(
                root, " is not a folder. ", OnServer("--data_root is the folder that holds the images.")
            )
        self.root = root

    def find(self, name: str) -> Path:
        """A file, or the folder of a series. Of a link, the file's name counts."""
        name = unquote(urlsplit(name).path.rpartition("/")[2]) if "://" in name else name.replace("\\", "/")
        if self._is_confined:
            name = "/".join(part for part in name.split("/") if part not in ("", ".."))
        if os.path.isfile(self.root / name):
            return self.root / name
        wanted = name.lower().removeprefix("./")
        found = self._index.get(wanted) or self._index.get(IMAGE_EXTENSION.sub("", wanted), [])
        # A later archive may bring the same file again.
        if not all(
            filecmp.cmp(self.root / found[0], self.root / other, shallow=False) for other in found[1:]
        ):
            raise InputError(f"could be {first_few(sorted(found), 3)}")
        if not found and name.strip("./") and os.path.isdir(self.root / name):
            return self.root / name
        if not found:
            raise InputError("not found")
        return self.root / found[0]

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        """Each file under every ending of its path."""
        index: dict[str, list[str]] = {}
        for folder, subfolders, names in os.walk(self.root, followlinks=True):
            # A challenge folder inside the root holds our own copies.
            subfolders[:] = [] if "challenge.toml" in names and folder != str(self.root) else subfolders
            for name in filter(IMAGE_EXTENSION.search, names):
                path = Path(folder, name).relative_to(self.root).as_posix()
                stem = IMAGE_EXTENSION.sub("", path.lower())
                for form in {path.lower(), stem, stem.removesuffix(_SCAN_IN_FOLDER)}:
                    parts = form.split("/")
                    for start in range(len(parts)):
                        index.setdefault("/".join(parts[start:]), []).append(path)
        return index
