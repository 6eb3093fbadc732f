"""A data folder and its copy in a storage. Whoever copies last owns the storage, and the one before stops."""

import logging
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from pathlib import Path
from uuid import uuid4

from pydantic import BaseModel

from evaluator.paths import write_whole
from portal.store.packs import Contents, Pack, read_contents, unpack, write_pack
from portal.store.storage import MANIFEST, Head, Storage, StorageError

DATABASE, FILES, STATE = "portal.sqlite", "files", "state"
DATABASES_KEPT = 3
# A smaller pack is written again with the next copy's files, so that packs stay few.
_FULL_PACK_BYTES = 2 << 20
_COPIES_BETWEEN_SQUASHES = 200
_TRIES = 10
_logger = logging.getLogger(__name__)


class Superseded(StorageError):
    """Another portal has taken the storage over."""


class _Mark(BaseModel):
    """Kept in the data folder: the copies that were made from it, or that it was made from."""

    ids: list[str] = []
    # Files that have changed since then may be in no copy.
    files_until: float = 0


class Mirror:
    def __init__(self, storage: Storage, data: Path, *, is_live: bool = True) -> None:
        self.storage, self._data, self._is_live = storage, data, is_live
        self._mark_file = data / "copies.json"
        has_mark = is_live and self._mark_file.exists()
        self._mark = _Mark.model_validate_json(self._mark_file.read_bytes()) if has_mark else _Mark()
        self._head, self._contents = Head("", frozenset()), Contents()
        self._tail: set[str] = set()
        self._copies = 0

    def take_over(self) -> None:
        """Brings the data folder up to date, and claims the storage."""
        unpacked: set[Pack] = set()
        incoming = self._data / "incoming"
        shutil.rmtree(incoming, ignore_errors=True)
        for attempt in range(_TRIES):
            head = self.storage.head()
            try:
                self._catch_up(head, incoming, unpacked)
                return
            except StorageError:
                # The portal that is being replaced may still be writing.
                if attempt == _TRIES - 1 or self.storage.head().version == head.version:
                    raise

    def restore(self, *, earlier: int = 0) -> None:
        """Into an empty data folder. It claims nothing."""
        head = self.storage.head()
        if not (contents := read_contents(self.storage, head, STATE)) or earlier >= len(contents.databases):
            raise StorageError(f"{self.storage.location} holds no such copy of a portal's data.")
        shutil.rmtree(incoming := self._data / "incoming", ignore_errors=True)
        self._fetch(head, contents, incoming, set(), earlier)
        self._move_in(incoming)

    def back_up(self) -> None:
        """One whole copy, in place of the last."""
        self._head = self.storage.head()
        if (contents := read_contents(self.storage, self._head, STATE)) and contents.is_live:
            raise StorageError(
                f"{self.storage.location} is a running portal's storage. Choose another folder."
            )
        self._contents = Contents(databases=contents.databases if contents else [])
        self.copy(lambda: self.changed_files(0))

    def copy(self, changed: Callable[[], Collection[str]]) -> None:
        """The database first and the files after it, so that a copy has every file that its rows name."""
        started = time.time()
        with tempfile.TemporaryDirectory(dir=self._data, prefix="copy-") as name:
            scratch, old = Path(name), self._contents
            _snapshot(self._data / DATABASE, scratch / DATABASE)
            own, path = write_pack(STATE, {DATABASE: scratch / DATABASE}, scratch)
            add, packs, tail = {own.name: path}, old.packs, self._tail
            if keys := set(changed()):
                pack, path = write_pack(
                    STATE, {key: self._data / FILES / key for key in keys | tail}, scratch
                )
                add[pack.name], packs = path, [*(packs[:-1] if tail else packs), pack]
                tail = keys | tail if path.stat().st_size < _FULL_PACK_BYTES else set()
            databases = [*(one for one in old.databases if one != own), own][-DATABASES_KEPT:]
            new = Contents(id=uuid4().hex, packs=packs, databases=databases, is_live=self._is_live)
            # Noted first: the commit may land and its reply be lost.
            self._keep(_Mark(ids=[*self._mark.ids, new.id], files_until=self._mark.files_until))
            add[f"{STATE}/{MANIFEST}"], gone = new.write(scratch), new.unneeded(STATE, self._head.names)
            try:
                version = self.storage.commit(self._head.version, add, gone)
            except StorageError:
                self._look_again()
                raise
        self._head = Head(version, (self._head.names | add.keys()) - gone)
        self._contents, self._tail, self._copies = new, tail, self._copies + 1
        self._keep(_Mark(ids=[new.id], files_until=started))
        if self._copies % _COPIES_BETWEEN_SQUASHES == 0:
            with suppress(StorageError):
                self.storage.forget_history()
                self._look_again()

    def changed_files(self, since: float) -> list[str]:
        files = self._data / FILES
        found = (path for path in files.rglob("[!.]*") if path.is_file() and path.parent.name != "staged")
        # The clock that stamps files lags a little.
        return [path.relative_to(files).as_posix() for path in found if path.stat().st_ctime > since - 0.05]

    def _catch_up(self, head: Head, incoming: Path, unpacked: set[Pack]) -> None:
        contents, local = read_contents(self.storage, head, STATE), self._data / DATABASE
        self._head, self._contents = head, contents or Contents()
        if contents is None or (contents.id in self._mark.ids and _is_sound(local)):
            if not local.exists() and self._mark.ids:
                raise StorageError(
                    f"{self.storage.location} is empty, and {local} is gone. Restore a backup."
                )
            since = self._mark.files_until if contents else 0
            self.copy(lambda: self.changed_files(since))
            return
        if local.exists() and not self._mark.ids:
            raise StorageError(
                f"{self._data} and {self.storage.location} each hold a portal's data, and neither is a "
                "copy of "
                "the other. Empty the one that you do not want."
            )
        self._fetch(head, contents, incoming, unpacked)
        # The claim comes after the download, so a restore that fails leaves a running portal alone.
        claim = contents.model_copy(update={"id": uuid4().hex, "is_live": True})
        version = self.storage.commit(head.version, {f"{STATE}/{MANIFEST}": claim.write(incoming)}, ())
        self._head, self._contents = Head(version, head.names), claim
        self._keep(_Mark(ids=["unfinished"]))
        self._move_in(incoming)
        self._keep(_Mark(ids=[claim.id], files_until=time.time()))

    def _fetch(
        self, head: Head, contents: Contents, incoming: Path, unpacked: set[Pack], earlier: int = 0
    ) -> None:
        (incoming / FILES).mkdir(parents=True, exist_ok=True)
        for pack in (pack for pack in contents.packs if pack not in unpacked):
            unpack(self.storage, head, pack, incoming / FILES)
            unpacked.add(pack)
        unpack(self.storage, head, contents.databases[-1 - earlier], incoming)
        if not _is_sound(incoming / DATABASE):
            raise StorageError(f"The database in {self.storage.location} is damaged.")

    def _move_in(self, incoming: Path) -> None:
        if old := [*self._data.glob(f"{DATABASE}*"), *self._data.glob(FILES)]:
            aside = Path(tempfile.mkdtemp(dir=self._data, prefix="replaced-"))
            _logger.warning("The storage has newer data. What was here is now in %s.", aside)
            for path in old:
                path.rename(aside / path.name)
        for name in (FILES, DATABASE):
            (incoming / name).rename(self._data / name)
        shutil.rmtree(incoming)

    def _look_again(self) -> None:
        """A deploy or our own lost reply also moves the head. Only another portal's copy ends ours."""
        head = self.storage.head()
        contents = read_contents(self.storage, head, STATE)
        if contents and contents.id != self._contents.id:
            if contents.id not in self._mark.ids:
                raise Superseded(f"Another portal has taken over {self.storage.location}, so this one stops.")
            self._contents, self._tail = contents, set()
        if self._contents.id and not contents:
            raise StorageError(
                f"{self.storage.location} has been emptied. Restart the portal to fill it again."
            )
        self._head = head

    def _keep(self, mark: _Mark) -> None:
        self._mark = mark
        if self._is_live:
            write_whole(self._mark_file, mark.model_dump_json().encode(), durable=True)


def _snapshot(database: Path, target: Path) -> None:
    with closing(sqlite3.connect(database)) as source, closing(sqlite3.connect(target)) as copy:
        source.backup(copy)


def _is_sound(database: Path) -> bool:
    if not database.exists():
        return False
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(database)) as connection:
        return bool(connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)])
    return False
