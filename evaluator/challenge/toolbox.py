"""The folder of a task's tools: their file, their data, and the list of their packages."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from filelock import FileLock
from packaging.requirements import InvalidRequirement, Requirement

from evaluator.challenge.encoder_pins import file_checksum
from evaluator.errors import InputError

# It starts the checksum of tools, and so tells them from inputs.
TOOLS_PREFIX = "tools-"
_NOT_FOR_TOOLS = ("data", "state", "pictures")


@dataclass(frozen=True)
class Toolbox:
    folder: Path
    file: str

    @property
    def exists(self) -> bool:
        return (self.folder / self.file).is_file()

    @cached_property
    def listing(self) -> dict[str, str]:
        """Each file's checksum, by its path in the folder. Read once, as a split is."""
        listing = {}
        for folder, inner, names in os.walk(self.folder, followlinks=True):
            inner[:] = [name for name in inner if not name.startswith((".", "__pycache__"))]
            for path in (Path(folder, name) for name in names if not name.startswith(".")):
                if path.is_file():
                    listing[path.relative_to(self.folder).as_posix()] = file_checksum(path)
        return dict(sorted(listing.items()))

    @cached_property
    def checksum(self) -> str:
        return TOOLS_PREFIX + hashlib.sha256(json.dumps([self.file, self.listing]).encode()).hexdigest()[:32]

    @cached_property
    def requirements(self) -> tuple[str, ...]:
        path = self.folder / "requirements.txt"
        try:
            text = path.read_text("utf-8-sig") if path.exists() else ""
        except UnicodeDecodeError:
            raise InputError(path, " is not UTF-8 text. Save it as UTF-8.") from None
        lines = tuple(filter(None, (line.partition("#")[0].strip() for line in text.splitlines())))
        for line in lines:
            try:
                Requirement(line)
            except InvalidRequirement:
                raise InputError(path, f": {line!r} is not a requirement such as 'numpy==2.3.1'.") from None
        return lines

    def lay_out(self, cache: Path) -> Path:
        """A copy, so that an edit beside a running portal changes no run."""
        return lay_out_tools(
            self.listing,
            cache / self.checksum,
            lambda name, target: shutil.copyfile(self.folder / name, target),
        )


def check_tools_path(path: str) -> str:
    """Raises `ValueError` with what is wrong."""
    parts = PurePosixPath(path).parts
    is_inside = len(parts) > 1 and parts[0] not in ("/", *_NOT_FOR_TOOLS) and ".." not in parts
    if path and not (is_inside and path.endswith(".py")):
        raise ValueError(
            'it must be a Python file in a folder of its own, such as "own/tools.py" (with /). All in that '
            "folder goes to the runners"
        )
    return path


def lay_out_tools(listing: Mapping[str, str], folder: Path, fetch: Callable[[str, Path], object]) -> Path:
    """Once. `fetch` puts the listed file of a name at a path."""
    partial = folder.with_suffix(".partial")

    def place(name: str) -> None:
        target = partial / name
        if not target.resolve().is_relative_to(partial.resolve()):
            raise InputError(f"The tools' file {name} would lie outside their folder.")
        target.parent.mkdir(parents=True, exist_ok=True)
        fetch(name, target)
        if file_checksum(target) != listing[name]:
            raise InputError(f"The tools' file {name} has changed. Restart the portal to use it.")

    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            shutil.rmtree(partial, ignore_errors=True)
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(place, listing))
            # The sandbox's user reads them, whatever the umask is.
            for path in (partial, *partial.rglob("*")):
                path.chmod(0o755 if path.is_dir() else 0o644)
            partial.rename(folder)
    return folder
