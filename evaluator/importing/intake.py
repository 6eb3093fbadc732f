"""Stores a source's images and volumes, a few at a time, and remembers them so that an import can resume."""

import hashlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

from evaluator.errors import first_few
from evaluator.importing.finder import Finder
from evaluator.items import VIDEO_SUFFIX
from evaluator.media.dicom import files_of_series
from evaluator.media.formats import has_burned_in_text, store_media, store_video

_WORKERS = min(4, os.cpu_count() or 1)
# Raise it when a file would be stored differently, so that the journal's entries are not taken for done.
_READER_VERSION = 4


class StoredMedia(NamedTuple):
    names: tuple[str, ...]
    # Of the source's own bytes, so it is the same however they are stored.
    checksum: str


Stored: TypeAlias = Future[StoredMedia]


class MediaIntake:
    def __init__(
        self, finder: Finder, media: Path, on_done: Callable[[], None], *, keeps_videos: bool = False
    ) -> None:
        self._keeps_videos = keeps_videos
        self._finder, self._media, self._on_done = finder, media, on_done
        media.mkdir(parents=True, exist_ok=True)
        # Not among the media, which a runner may show to scripts: it has the order of the source.
        self._journal = media.with_name("imported.txt")
        self._journal.touch()
        self._stored = {line[:64]: line[65:] for line in self._journal.read_text().splitlines()}
        self._tasks: dict[str, Stored] = {}
        self._with_text: list[str] = []
        self._journal_lock = threading.Lock()
        self._pool = ThreadPoolExecutor(_WORKERS)
        # Bounds how many embedded images wait in memory.
        self._room = threading.Semaphore(4 * _WORKERS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def add(self, image: str | bytes) -> Stored:
        """Its result raises `InputError` if the image is missing or unreadable."""
        name = image if isinstance(image, str) else hashlib.sha256(image).hexdigest()
        if name not in self._tasks:
            self._room.acquire()
            self._tasks[name] = self._pool.submit(self._store, image)
            self._tasks[name].add_done_callback(self._done)
        return self._tasks[name]

    def warnings(self) -> list[str]:
        """On the images that have been stored so far."""
        if not self._with_text:
            return []
        return [
            f"Warning: {len(self._with_text):,} DICOM images are marked BurnedInAnnotation: "
            f"{first_few(sorted(self._with_text))}. Their pixels may show the patient's name or the answer, "
            "and scripts get them as they are. Look at them, and mask any such text before the launch."
        ]

    def _done(self, _: Stored) -> None:
        self._room.release()
        self._on_done()

    def _store(self, image: str | bytes) -> StoredMedia:
        source = self._finder.find(image) if isinstance(image, str) else image
        stored = self._store_once(source)
        if has_burned_in_text(source):
            self._with_text.append(image if isinstance(image, str) else "an image in the table")
        return stored

    def _store_once(self, source: Path | bytes) -> StoredMedia:
        if isinstance(source, Path):
            files = files_of_series(source) if source.is_dir() else [source]
            facts = repr(
                [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
            ).encode()
        else:
            facts = source
        is_kept = self._keeps_videos and isinstance(source, Path) and source.suffix.lower() == VIDEO_SUFFIX
        video = source if is_kept and isinstance(source, Path) else None
        if video:
            facts += b" with the video"
        mark = hashlib.sha256(b"%d %s" % (_READER_VERSION, facts)).hexdigest()
        # A line without its last word was cut short by a kill.
        line = self._stored.get(mark, "")
        if line.endswith(" ."):
            checksum, *names = line.split(" ")[:-1]
            if all((self._media / name).is_file() for name in names):
                return StoredMedia(tuple(names), checksum)
        files_stored = store_media(source, self._media)
        if video:
            files_stored += (store_video(video, self._media),)
        stored = StoredMedia(files_stored, _checksum(source))
        with self._journal_lock, self._journal.open("a") as journal:
            journal.write(f"\n{mark} {stored.checksum} {' '.join(stored.names)} .")
        return stored


def _checksum(source: Path | bytes) -> str:
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()[:24]
    if source.is_dir():
        return _checksum("".join(sorted(map(_checksum, files_of_series(source)))).encode())
    with source.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]
