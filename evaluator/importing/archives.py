"""Unpacking an organizer's zip or tar file, within a bound and in constant memory."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from evaluator.errors import InputError
from evaluator.limits import MB

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz")
MOST_FILES = 500_000
# Raw scans that are mostly air can shrink twentyfold.
MOST_GROWTH = 100
_SPARE_BYTES = 500 * MB
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    NotImplementedError,
)


def unpack(archive: Path, target: Path, on_file: Callable[[], object] = lambda: None) -> None:
    """`target` appears whole or not at all. Links and a Mac's side files are left out."""
    partial = archive.with_name(f"{archive.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    room = shutil.disk_usage(partial).free - _SPARE_BYTES
    most, written = min(room, MOST_GROWTH * archive.stat().st_size + 10 * MB), 0
    try:
        for count, (name, size, source) in enumerate(_members(archive), start=1):
            if count > MOST_FILES:
                raise InputError(f"{archive.name} has more than {MOST_FILES:,} files.")
            written = written + size
            if written > most:
                why = "which is all the room left" if most == room else f"over {MOST_GROWTH} times its size"
                raise InputError(f"{archive.name} unpacks to more than {max(most, 0) // MB:,} MB, {why}.")
            parts = [part for part in PurePosixPath(name.replace("\\", "/")).parts if part.strip("/")]
            if ".." in parts:
                raise InputError(f"{archive.name} names a file outside itself: {name[:100]!r}.")
            if source and parts and "__MACOSX" not in parts and not parts[-1].startswith("._"):
                path = partial.joinpath(*parts)
                path.parent.mkdir(parents=True, exist_ok=True)
                with source, path.open("wb") as file:
                    shutil.copyfileobj(source, file, MB)
                on_file()
        shutil.rmtree(target, ignore_errors=True)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.rename(target)
    except _DAMAGE as error:
        raise InputError(f"{archive.name} is damaged, locked or no archive: {error}.") from None
    except OSError as error:
        raise InputError(f"{archive.name} cannot be unpacked: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    """Both readers stop at the size that an entry states."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as packed:
            for entry in packed.infolist():
                yield entry.filename, entry.file_size, None if entry.is_dir() else packed.open(entry)
    else:
        with tarfile.open(archive) as tar:
            for member in tar:
                yield member.name, member.size, tar.extractfile(member) if member.isfile() else None
