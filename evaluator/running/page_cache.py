"""A hidden run cannot write to shared files, but it could spell its inputs in which of their pages it read.

So they are all out of the page cache before anything goes online. Dropping 170,000 files takes two
seconds, so after the first time only those are dropped that some process has had open.
"""

import ctypes
import json
import os
import struct
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from evaluator.paths import write_whole

_CLOSED, _APPEARED, _LOST, _IS_FOLDER = 0x18, 0x180, 0xC000, 0x40000000
_EVENT = struct.Struct("iIII")
_WRITE_AND_WAIT = 7
_WHOLE = ctypes.c_int64(0)
_DEEPEST = 100
_libc = ctypes.CDLL(None)


def drop(roots: Iterable[Path], on_folder: Callable[[str], object] = lambda folder: None) -> bool:
    """False if a folder was closed or too deep, and so was left out."""
    left_out: list[object] = []
    for root in map(Path.resolve, roots):
        _drop_file(str(root))
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            for path, inner, names, folder in os.fwalk(root, onerror=left_out.append):
                for name in names:
                    _drop_file(name, folder)
                on_folder(path)
                if path.count("/") - len(root.parts) > _DEEPEST:
                    left_out.append(path)
                    inner.clear()
    return all(isinstance(why, FileNotFoundError) for why in left_out)


def _drop_file(name: str, folder: int | None = None) -> None:
    with suppress(OSError):
        file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            # A page that is still to be written would stay.
            _libc.sync_file_range(file, _WHOLE, _WHOLE, _WRITE_AND_WAIT)
            os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
        finally:
            os.close(file)


class _Watch:
    """The files that were closed under some folders since those were dropped whole, from inotify."""

    def __init__(self) -> None:
        self.roots: set[Path] = set()
        self.closed: set[str] = set()
        self.lock = threading.Lock()
        self._descriptor, self._folders = -1, dict[int, str]()

    def add(self, root: Path) -> None:
        if self._descriptor < 0:
            self._descriptor = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self.roots |= {root} if root.is_dir() else set()
        drop([root], self._follow)

    def read(self) -> None:
        with suppress(OSError):
            while events := os.read(self._descriptor, 1 << 20):
                at = 0
                while at < len(events):
                    number, kind, _, length = _EVENT.unpack_from(events, at)
                    name_at = at + _EVENT.size
                    at = name_at + length
                    name = events[name_at:at].rstrip(b"\0")
                    if kind & _LOST or (kind & _APPEARED and kind & _IS_FOLDER):
                        self.forget()
                        return
                    if not kind & _IS_FOLDER:
                        self.closed.add(f"{self._folders[number]}/{os.fsdecode(name)}")

    def forget(self) -> None:
        """Everything is dropped whole the next time."""
        with suppress(OSError):
            os.close(self._descriptor)
        self._descriptor, self._folders, self.roots, self.closed = -1, {}, set(), set()

    def _follow(self, folder: str) -> None:
        number = _libc.inotify_add_watch(self._descriptor, os.fsencode(folder), _CLOSED | _APPEARED)
        if number < 0:
            self.forget()
        else:
            self._folders[number] = folder
            # The walk closes folders itself, more than the kernel's queue holds.
            self.read()


_watch = _Watch()


class PageCache:
    """Each hidden run leaves a note of what it could read, which outlives a crash."""

    def __init__(self, notes: Path) -> None:
        self._notes = notes

    @contextmanager
    def exposed(self, roots: Sequence[Path]) -> Iterator[None]:
        self._notes.mkdir(exist_ok=True)
        note = self._notes / f"{uuid4().hex}.json"
        with FileLock(note.with_suffix(".lock")):
            write_whole(note, json.dumps(roots, default=str).encode())
            yield

    def reset_in_background(self) -> None:
        """For a command that is about to end. The next one would otherwise have to drop every file first."""
        if any(self._notes.glob("*.json")):
            command = [sys.executable, "-P", "-m", __name__, str(self._notes)]
            silent = subprocess.DEVNULL
            subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent, start_new_session=True)

    def reset(self) -> None:
        self._notes.mkdir(exist_ok=True)
        with _watch.lock, FileLock(self._notes / "lock"):
            ended = list(filter(_has_ended, self._notes.glob("*.json")))
            _watch.read()
            if not ended:
                return
            swept = set(_watch.closed)
            for name in swept:
                _drop_file(name)
            for root in {
                Path(root) for note in ended for root in json.loads(note.read_text())
            } - _watch.roots:
                _watch.add(root)
            _watch.read()
            # We have closed them ourselves, but so may a run that is still at work.
            if set(self._notes.glob("*.json")) == set(ended):
                _watch.closed -= swept
            for note in ended:
                note.unlink()
                note.with_suffix(".lock").unlink(missing_ok=True)


def _has_ended(note: Path) -> bool:
    with suppress(Timeout), FileLock(note.with_suffix(".lock"), timeout=0):
        return True
    return False


if __name__ == "__main__":
    PageCache(Path(sys.argv[1])).reset()
