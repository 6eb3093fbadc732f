"""Large outputs. Each is a file of its own in the storage, so a Space can start without them."""

import os
import re
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from evaluator.errors import Failed, Reason
from portal.backup.packs import Pack, fetch_checked
from portal.backup.storage import Storage, StorageError
from portal.store.files import STAGED

_KEYS = re.compile(r"runs/\d+/(output|upload|shard-\d+|trajectory-\w+)")
_LARGE_FROM_BYTES = 1 << 20


def is_large(folder: Path, key: str) -> bool:
    return bool(_KEYS.fullmatch(key)) and (folder / key).stat().st_size >= _LARGE_FROM_BYTES


def identity(path: Path) -> tuple[int, int]:
    """Outputs are replaced, and never changed in place."""
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


class LargeFiles:
    """The disk as a cache of them. Only what the storage has is ever dropped."""

    def __init__(self, storage: Storage, folder: Path, most_bytes: float) -> None:
        self._storage, self._folder, self._most_bytes = storage, folder, most_bytes
        self.lock, self._fetching = threading.Lock(), threading.Lock()
        self._listed: Mapping[str, Pack] = {}
        # Those on the disk that are as the storage has them, the one unused for longest first.
        self._cached: dict[str, tuple[int, int]] = {}
        self._readers: Counter[str] = Counter()

    def note_saved(self, listed: Mapping[str, Pack], saved: Mapping[str, tuple[int, int]]) -> None:
        with self.lock:
            self._listed = listed
            self._cached = {
                key: stamp for key, stamp in (self._cached | dict(saved)).items() if key in listed
            }
        self._trim()

    def has(self, key: str) -> bool:
        return key in self._listed

    @contextmanager
    def brought(self, key: str) -> Iterator[None]:
        with self.lock:
            self._readers[key] += 1
            if key in self._cached:
                self._cached[key] = self._cached.pop(key)
        try:
            if self.has(key) and not (self._folder / key).exists():
                self._fetch(key)
            yield
        finally:
            with self.lock:
                self._readers -= Counter([key])

    def _fetch(self, key: str) -> None:
        path, pack = self._folder / key, self._listed[key]
        (self._folder / STAGED).mkdir(exist_ok=True)
        with self._fetching, tempfile.NamedTemporaryFile(dir=self._folder / STAGED) as file:
            if path.exists():
                return
            self._trim(room_for=pack.size)
            try:
                fetch_checked(self._storage, "main", pack, Path(file.name))
            except StorageError as error:
                raise Failed(Reason.STORAGE_UNAVAILABLE, str(error)) from None
            # A newer output may have come meanwhile.
            with self.lock, suppress(FileExistsError):
                os.link(file.name, path)
                self._cached[key] = identity(path)

    def _trim(self, room_for: int = 0) -> None:
        with self.lock:
            excess = room_for + sum(self._listed[key].size for key in self._cached) - self._most_bytes
            for key in [key for key in self._cached if key not in self._readers]:
                if excess <= 0:
                    return
                excess -= self._listed[key].size
                with suppress(FileNotFoundError):
                    if self._cached.pop(key) == identity(self._folder / key):
                        (self._folder / key).unlink()
