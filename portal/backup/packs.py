"""Zip files in a storage, and their manifests. Thousands of small files would take too many calls."""

import hashlib
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, ValidationError

from portal.backup.storage import MANIFEST, Head, Storage, StorageError

FORMAT_VERSION = 2


class Pack(BaseModel, frozen=True):
    name: str
    sha256: str


class Contents(BaseModel):
    """What one folder of the storage holds."""

    format: int = FORMAT_VERSION
    id: str = ""
    # A later one's files replace an earlier one's.
    packs: list[Pack] = []
    # The newest comes last.
    databases: list[Pack] = []
    challenge: str = ""
    # Counts the copies.
    generation: int = 0
    squashed_at: int = 0

    def write(self, scratch: Path) -> Path:
        (path := scratch / MANIFEST).write_text(self.model_dump_json())
        return path

    def unneeded(self, folder: str, names: frozenset[str]) -> set[str]:
        needed = {f"{folder}/{MANIFEST}", *(pack.name for pack in (*self.packs, *self.databases))}
        return {name for name in names if name.startswith(f"{folder}/")} - needed


def read_contents(storage: Storage, head: Head, folder: str) -> Contents | None:
    if (name := f"{folder}/{MANIFEST}") not in head.names:
        if any(other.startswith(f"{folder}/") for other in head.names):
            raise StorageError(f"{storage.location} has lost {name}. Bring it back, or remove {folder}/.")
        return None
    with tempfile.NamedTemporaryFile() as file:
        storage.fetch(name, head.version, Path(file.name))
        try:
            contents = Contents.model_validate_json(file.read())
        except ValidationError:
            raise StorageError(f"{name} in {storage.location} is damaged.") from None
    if contents.format > FORMAT_VERSION:
        raise StorageError(f"{storage.location} was written by a newer medvqa. Upgrade this installation.")
    return contents


def write_pack(folder: str, files: Mapping[str, Path], scratch: Path) -> tuple[Pack, Path]:
    """The same files give the same pack, under the same name."""
    with zipfile.ZipFile(path := scratch / "pack", "w", compresslevel=1) as archive:
        for name in sorted(files):
            is_dense = name.endswith((".png", ".gz", ".npz"))
            archive.compression = zipfile.ZIP_STORED if is_dense else zipfile.ZIP_DEFLATED
            with files[name].open("rb") as source, archive.open(name, "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target, 1 << 20)
    digest = _digest(path)
    return Pack(name=f"{folder}/{digest[:24]}.zip", sha256=digest), path.replace(scratch / digest)


def unpack(storage: Storage, head: Head, pack: Pack, target: Path) -> None:
    if pack.name not in head.names:
        raise StorageError(f"{storage.location} has lost {pack.name}.")
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=target) as file:
        storage.fetch(pack.name, head.version, Path(file.name))
        if _digest(Path(file.name)) != pack.sha256:
            raise StorageError(f"{pack.name} in {storage.location} is damaged.")
        with zipfile.ZipFile(file.name) as archive:
            archive.extractall(target)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
