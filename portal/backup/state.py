"""A data folder and its copy in a storage. Whoever starts last owns the storage, and the one before stops."""

import logging
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from pydantic import BaseModel

from evaluator.paths import write_whole
from portal.backup.large_files import LargeFiles, identity, is_large
from portal.backup.packs import (
    FORMAT_VERSION,
    Contents,
    Pack,
    fetch_checked,
    link_whole,
    read_contents,
    unpack,
    write_pack,
)
from portal.backup.storage import MANIFEST, Head, Storage, StorageError
from portal.store.files import STAGED
from portal.store.folder import DATABASE, FILES
from portal.store.writes import writes_in

STATE = "state"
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
    generation: int = 0
    # Files that have changed since then may be in no copy.
    files_until: float = 0


class _PackedFiles(NamedTuple):
    """The data folder's files, as the next copy will hold them."""

    packs: list[Pack]
    tail: set[str]
    large: dict[str, Pack]
    # By its name in the storage, each file that must be sent.
    uploads: dict[str, Path]
    # By key, the large files that are on the disk just as they are sent.
    identities: dict[str, tuple[int, int]]


class StateBackup:
    def __init__(
        self,
        storage: Storage,
        data: Path,
        *,
        challenge: str = "",
        is_one_off: bool = False,
        cache_bytes: float | None = None,
    ) -> None:
        """Where `challenge` is named, another challenge's data is refused.

        With `cache_bytes`, large files are fetched when they are needed, and no more of them are kept.
        """
        self.large = None if cache_bytes is None else LargeFiles(storage, data / FILES, cache_bytes)
        self.storage, self._data, self._challenge, self._is_one_off = storage, data, challenge, is_one_off
        self._mark_file = data / "copies.json"
        has_mark = not is_one_off and self._mark_file.exists()
        self._mark = _Mark.model_validate_json(self._mark_file.read_bytes()) if has_mark else _Mark()
        self._head, self._contents = Head("", frozenset()), Contents()
        # The keys in the last pack, if that is small enough to be written again with the next copy's files.
        self._tail: set[str] = set()
        # Of the storage's database.
        self._stored_writes = 0

    def take_over(self) -> None:
        """Brings the data folder up to date, and claims the storage."""
        unpacked: set[Pack] = set()
        incoming = self._data / "incoming"
        shutil.rmtree(incoming, ignore_errors=True)
        for attempt in range(_TRIES):
            head = self.storage.head()
            try:
                self._catch_up(head, incoming, unpacked)
                break
            except StorageError:
                # The portal that is being replaced may still be writing.
                if attempt == _TRIES - 1 or self.storage.head().version == head.version:
                    raise
        if self.large:
            files, listed = self._data / FILES, self._contents.large
            self.large.note_saved(
                listed, {key: identity(files / key) for key in listed if (files / key).exists()}
            )

    @property
    def stored_bytes(self) -> int:
        return sum(pack.size for pack in self._contents.files)

    def restore(self, *, earlier: int = 0, is_own: bool = False) -> None:
        """Into an empty data folder. Unless the storage `is_own`, the portal will need an empty one."""
        head = self.storage.head()
        contents = read_contents(self.storage, head, STATE)
        if not contents or earlier >= len(contents.databases):
            raise StorageError(f"{self.storage.location} holds no such copy of a portal's data.")
        incoming = self._data / "incoming"
        shutil.rmtree(incoming, ignore_errors=True)
        self._fetch(head, contents, incoming, set(), earlier)
        self._mark_file.unlink(missing_ok=True)
        self._move_in(incoming)
        if is_own and not earlier:
            self._keep(_Mark(ids=[contents.id], files_until=time.time()))

    def save_once(self) -> None:
        self._head = self.storage.head()
        self.save(lambda: self.changed_files(0))

    def save(self, changed: Callable[[], Collection[str]]) -> None:
        """The database first and the files after it, so that a copy has every file that its rows name."""
        started = time.time()
        with tempfile.TemporaryDirectory(dir=self._data, prefix="copy-") as name:
            scratch = Path(name)
            writes = self._snapshot_database(scratch)
            database, database_path = write_pack(STATE, {DATABASE: scratch / DATABASE}, scratch)
            files = self._pack_files(set(changed()), scratch)
            contents = self._next_contents(database, files)
            self._commit(contents, {database.name: database_path, **files.uploads}, scratch)
        forgets_history = contents.squashed_at != self._contents.squashed_at
        self._contents, self._tail, self._stored_writes = contents, files.tail, writes
        self._keep(_Mark(ids=[contents.id], generation=contents.generation, files_until=started))
        if self.large:
            self.large.note_saved(files.large, files.identities)
        if forgets_history:
            with suppress(StorageError):
                self.storage.forget_history()
                self._look_again()

    def changed_files(self, since: float) -> list[str]:
        files = self._data / FILES
        found = (path for path in files.rglob("[!.]*") if path.is_file() and path.parent.name != STAGED)
        # The clock that stamps files lags a little.
        return [path.relative_to(files).as_posix() for path in found if path.stat().st_ctime > since - 0.05]

    def _snapshot_database(self, scratch: Path) -> int:
        """Returns its count of writes."""
        with (
            closing(sqlite3.connect(self._data / DATABASE)) as source,
            closing(sqlite3.connect(scratch / DATABASE)) as copy,
        ):
            source.backup(copy)
        writes = writes_in(scratch / DATABASE) or 0
        if writes < self._stored_writes:
            raise StorageError(
                f"{self._data / DATABASE} has lost data that {self.storage.location} holds. Restart the "
                "portal, which restores it."
            )
        return writes

    def _pack_files(self, changed: set[str], scratch: Path) -> _PackedFiles:
        folder, stored = self._data / FILES, self._contents
        packs, tail, large = stored.packs, self._tail, dict(stored.large)
        if stored.format < FORMAT_VERSION:
            # Its packs hold large files too, so all are written anew.
            packs, tail, changed = [], set(), set(self.changed_files(0))
        uploads, identities, small = {}, {}, set()
        for key in changed:
            is_only_in_storage = key in large and not (folder / key).exists()
            if is_only_in_storage:
                continue
            if not is_large(folder, key):
                large.pop(key, None)
                small.add(key)
                continue
            large[key], path = link_whole(STATE, folder / key, scratch)
            identities[key] = identity(path)
            if large[key].name not in self._head.names:
                uploads[large[key].name] = path
        if small:
            members = {key: folder / key for key in (small | tail) - large.keys()}
            pack, path = write_pack(STATE, members, scratch)
            uploads[pack.name] = path
            packs = [*packs[:-1], pack] if tail else [*packs, pack]
            is_full = sum(member.stat().st_size for member in members.values()) >= _FULL_PACK_BYTES
            tail = set() if is_full else set(members)
        return _PackedFiles(packs, tail, large, uploads, identities)

    def _next_contents(self, database: Pack, files: _PackedFiles) -> Contents:
        stored = self._contents
        earlier_databases = [pack for pack in stored.databases if pack != database]
        is_time_to_squash = stored.generation - stored.squashed_at >= _COPIES_BETWEEN_SQUASHES
        return Contents(
            id=uuid4().hex,
            packs=files.packs,
            databases=[*earlier_databases, database][-DATABASES_KEPT:],
            large=files.large,
            challenge=self._challenge or stored.challenge,
            generation=stored.generation + 1,
            squashed_at=stored.generation if is_time_to_squash else stored.squashed_at,
        )

    def _commit(self, contents: Contents, uploads: dict[str, Path], scratch: Path) -> None:
        # Noted first: the commit may land and its reply be lost.
        self._keep(self._mark.model_copy(update={"ids": [*self._mark.ids, contents.id]}))
        added = uploads | {f"{STATE}/{MANIFEST}": contents.write(scratch)}
        removed = contents.unneeded(STATE, self._head.names)
        try:
            version = self.storage.commit(self._head.version, added, removed)
        except StorageError:
            self._look_again()
            raise
        self._head = Head(version, (self._head.names | added.keys()) - removed)

    def _catch_up(self, head: Head, incoming: Path, unpacked: set[Pack]) -> None:
        """Copies whichever is ahead, the data folder or the storage, over the other."""
        contents, local = read_contents(self.storage, head, STATE), self._data / DATABASE
        self._head, self._contents = head, contents or Contents()
        is_empty = writes_in(local) == 0
        if contents is None:
            if is_empty and self._mark.ids:
                raise StorageError(
                    f"{self.storage.location} is empty, and {local} is gone or empty. Restore a backup."
                )
            self.save(lambda: self.changed_files(0))
            return
        if contents.id in self._mark.ids and self._is_ahead(head, contents):
            since = self._mark.files_until
            self.save(lambda: self.changed_files(since))
            return
        if self._challenge and contents.challenge not in ("", self._challenge):
            raise StorageError(
                f"{self.storage.location} holds the data of {contents.challenge!r}. Give this challenge a "
                "storage of its own or, if it was renamed, start it once under the old name."
            )
        if not is_empty and (not self._mark.ids or contents.generation < self._mark.generation):
            raise StorageError(
                f"{self._data} holds data that {self.storage.location} may lack. To go on with it, name a "
                "new, empty storage. To go on with the storage's, move the data folder away."
            )
        self._fetch(head, contents, incoming, unpacked)
        # The claim comes after the download, so a restore that fails leaves a running portal alone.
        claim = contents.model_copy(update={"id": uuid4().hex, "generation": contents.generation + 1})
        version = self.storage.commit(head.version, {f"{STATE}/{MANIFEST}": claim.write(incoming)}, ())
        self._head, self._contents = Head(version, head.names), claim
        self._keep(_Mark(ids=["unfinished"]))
        self._move_in(incoming)
        self._keep(_Mark(ids=[claim.id], generation=claim.generation, files_until=time.time()))

    def _is_ahead(self, head: Head, contents: Contents) -> bool:
        """Whether the data folder's database has all that the storage's has. Its mark alone cannot tell."""
        with tempfile.TemporaryDirectory(dir=self._data, prefix="copy-") as scratch:
            unpack(self.storage, head, contents.databases[-1], Path(scratch))
            self._stored_writes = writes_in(Path(scratch, DATABASE)) or 0
        local = self._data / DATABASE
        return (writes_in(local) or 0) >= self._stored_writes and _is_sound(local)

    def _fetch(
        self, head: Head, contents: Contents, incoming: Path, unpacked: set[Pack], earlier: int = 0
    ) -> None:
        (incoming / FILES).mkdir(parents=True, exist_ok=True)
        for pack in (pack for pack in contents.packs if pack not in unpacked):
            unpack(self.storage, head, pack, incoming / FILES)
            unpacked.add(pack)
        for key, pack in contents.large.items():
            if pack.name not in head.names:
                raise StorageError(f"{self.storage.location} has lost {pack.name}.")
            # Its folder also keeps the run's number from being given out again.
            path = incoming / FILES / key
            path.parent.mkdir(parents=True, exist_ok=True)
            if self.large:
                path.unlink(missing_ok=True)
            else:
                fetch_checked(self.storage, head.version, pack, path)
        unpack(self.storage, head, contents.databases[-1 - earlier], incoming)
        if not _is_sound(incoming / DATABASE):
            raise StorageError(f"The database in {self.storage.location} is damaged.")
        self._stored_writes = writes_in(incoming / DATABASE) or 0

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
        if not self._is_one_off:
            write_whole(self._mark_file, mark.model_dump_json().encode(), durable=True)


def _is_sound(database: Path) -> bool:
    if not database.exists():
        return False
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(database)) as connection:
        return bool(connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)])
    return False
