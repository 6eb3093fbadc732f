"""Zip files in a storage, and their manifests. Thousands of small files would take too many calls."""

import hashlib
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from portal.backup.storage import MANIFEST, Head, Storage, StorageError

# Of the manifests and packs, which format 3 did not change.
FORMAT_VERSION = 2
# It may have been damaged on the way.
_TRIES = 2


class Pack(BaseModel, frozen=True):
    name: str
    sha256: str
    size: int = 0


class Contents(BaseModel):
    """What one folder of the storage holds."""

    format: int = FORMAT_VERSION
    id: str = ""
    # A later one's files replace an earlier one's.
    packs: list[Pack] = []
    # The newest comes last.
    databases: list[Pack] = []
    # By key, the files that are kept outside the packs. They replace a pack's.
    large: dict[str, Pack] = {}
    challenge: str = ""
    # Counts the copies.
    generation: int = 0
    squashed_at: int = 0
    # Whether Admin has changed the challenge since it was deployed.
    is_edited: bool = False

    @property
    def files(self) -> list[Pack]:
        return [*self.packs, *self.large.values()]

    def write(self, scratch: Path) -> Path:
        path = scratch / MANIFEST
        path.write_text(self.model_dump_json())
        return path

    def unneeded(self, folder: str, names: frozenset[str]) -> set[str]:
        needed = {f"{folder}/{MANIFEST}", *(pack.name for pack in (*self.files, *self.databases))}
        return {name for name in names if name.startswith(f"{folder}/")} - needed


def read_contents(storage: Storage, head: Head, folder: str) -> Contents | None:
    name = f"{folder}/{MANIFEST}"
    if name not in head.names:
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
    path = scratch / "pack"
    with zipfile.ZipFile(path, "w", compresslevel=1) as archive:
        for name in sorted(files):
            is_dense = name.endswith((".png", ".gz", ".npz"))
            archive.compression = zipfile.ZIP_STORED if is_dense else zipfile.ZIP_DEFLATED
            with files[name].open("rb") as source, archive.open(name, "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target, 1 << 20)
    return _named(folder, path, ".zip")


def link_whole(folder: str, file: Path, scratch: Path) -> tuple[Pack, Path]:
    """One file as it is. The link keeps it the same until it has been sent."""
    path = scratch / "pack"
    path.hardlink_to(file)
    return _named(folder, path, ".bin")


def _named(folder: str, path: Path, suffix: str) -> tuple[Pack, Path]:
    digest = _digest(path)
    pack = Pack(name=f"{folder}/{digest[:24]}{suffix}", sha256=digest, size=path.stat().st_size)
    return pack, path.replace(path.with_name(uuid4().hex))


def fetch_checked(storage: Storage, version: str, pack: Pack, target: Path) -> None:
    for _ in range(_TRIES):
        storage.fetch(pack.name, version, target)
        if _digest(target) == pack.sha256:
            return
    raise StorageError(f"{pack.name} in {storage.location} is damaged.")


def unpack(storage: Storage, head: Head, pack: Pack, target: Path) -> None:
    if pack.name not in head.names:
        raise StorageError(f"{storage.location} has lost {pack.name}.")
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=target) as file:
        fetch_checked(storage, head.version, pack, Path(file.name))
        with zipfile.ZipFile(file.name) as archive:
            archive.extractall(target)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
