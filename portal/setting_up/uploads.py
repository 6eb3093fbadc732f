"""An organizer's tables, images and archives. They arrive in parts, so an upload goes on where it stopped."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

from evaluator.errors import InputError
from evaluator.importing import archives
from evaluator.limits import MB
from evaluator.paths import write_whole
from evaluator.tables import READERS
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.setting_up.folder import at_workbench

MOST_PART_BYTES = 16 << 20
_MOST_TABLES = 200


def uploads_folder(portal: Portal) -> Path:
    return _own(portal) / "files"


def receive(
    portal: Portal, actor: Actor, *, name: str, size: int, stamp: str, offset: int, part: bytes
) -> int:
    """Returns how much has arrived. A part for another offset is ignored. `stamp` tells versions apart."""
    with at_workbench(portal, actor, while_unpacking=True):
        if (
            not name
            or name.startswith(".")
            or not name.isprintable()
            or set(name) & set("/\\")
            or len(name.encode()) > 200
        ):
            raise InputError(f"{name[:100]!r} cannot be a file's name here. Rename it.")
        path = (
            _own(portal) / "parts" / hashlib.sha256(f"{size} {stamp} {name}".encode()).hexdigest()[:32] / name
        )
        unpacking = portal.import_draft.unpacking.get(name)
        if unpacking and not unpacking.done():
            if path.exists():
                return size
            raise InputError(f"Another {name} is being unpacked. Upload this one when that has ended.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            if size - file.tell() > portal.files.free_bytes:
                raise InputError(f"{name} has {size // MB:,} MB, which is more than the portal has room for.")
            if offset == file.tell() and offset + len(part) <= size:
                file.write(part)
            received = file.tell()
        if received == size:
            _take(portal, path)
        return received


def start_step(portal: Portal, title: str, work: Callable[[], Any]) -> None:
    """From inside `at_workbench`."""
    forget_steps(portal)
    portal.import_draft.title, portal.import_draft.step = title, portal.computations.start(work)


def forget_steps(portal: Portal) -> None:
    """With their problems. From inside `at_workbench`, so all have ended."""
    progress_file(portal).unlink(missing_ok=True)
    portal.import_draft.step = None
    portal.import_draft.unpacking.clear()


def progress_file(portal: Portal) -> Path:
    return _own(portal) / "progress"


def counter(path: Path) -> Callable[[], None]:
    """Through a file, since an import has a process of its own."""
    numbers, written_at = count(1), 0.0

    def advance() -> None:
        nonlocal written_at
        done = next(numbers)
        if time.monotonic() > written_at + 1:
            written_at = time.monotonic()
            write_whole(path, f"{done:,} files so far".encode())

    return advance


def uploaded(portal: Portal) -> list[str]:
    return sorted(path.name for path in uploads_folder(portal).glob("*"))


def tables(portal: Portal) -> list[str]:
    """Those in archives too, if they are near the top."""
    root = uploads_folder(portal)
    found = (path for depth in range(4) for path in root.glob("*/" * depth + "*.[cCjJnNpPtTxX]*"))
    own = (path.relative_to(root).as_posix() for path in found if path.suffix.lower() in READERS)
    return list(islice(own, _MOST_TABLES))


def remove_uploads(portal: Portal, actor: Actor) -> None:
    """What has been imported is stored apart, and stays."""
    with at_workbench(portal, actor):
        portal.import_draft.header = None
        portal.import_draft.unpacking.clear()
        shutil.rmtree(_own(portal), ignore_errors=True)


def _take(portal: Portal, path: Path) -> None:
    target = uploads_folder(portal) / path.name
    target.parent.mkdir(exist_ok=True)

    def unpack() -> None:
        try:
            archives.unpack(path, target, counter(progress_file(portal)))
        finally:
            shutil.rmtree(path.parent)
            progress_file(portal).unlink(missing_ok=True)

    draft = portal.import_draft
    # The new file may be what a failed import lacked.
    if draft.step and draft.step.exception():
        draft.step = None
    if path.name.lower().endswith(archives.SUFFIXES):
        draft.unpacking[path.name] = portal.computations.start(unpack)
    else:
        os.replace(path, target)
        with suppress(OSError):
            path.parent.rmdir()


def _own(portal: Portal) -> Path:
    return portal.database.path.parent / "uploads"
