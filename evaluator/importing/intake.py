"""Stores a source's images and volumes, a few at a time, and remembers them so that an import can resume."""

import hashlib
import io
import os
import threading
import zlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from PIL import Image

from evaluator.errors import InputError
from evaluator.importing.finder import Finder
from evaluator.media import volumes
from evaluator.media.images import store_image

_WORKERS = min(4, os.cpu_count() or 1)
UNREADABLE = (
    OSError,
    Image.DecompressionBombError,
    ValueError,
    SyntaxError,
    EOFError,
    zlib.error,
    ImageFileError,
    HeaderDataError,
)


class MediaIntake:
    def __init__(self, finder: Finder, media: Path, on_done: Callable[[], None]) -> None:
        self._finder, self._media, self._on_done = finder, media, on_done
        media.mkdir(parents=True, exist_ok=True)
        # Not among the media, which a runner may show to scripts: it has the order of the source.
        self._journal = media.with_name("imported.txt")
        self._journal.touch()
        self._stored = {line[:64]: line[65:] for line in self._journal.read_text().splitlines()}
        self._tasks: dict[str, Future[str]] = {}
        self._pool = ThreadPoolExecutor(_WORKERS)
        # Bounds how many embedded images wait in memory.
        self._room = threading.Semaphore(4 * _WORKERS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def add(self, image: str | bytes) -> Future[str]:
        """The stored file's name. It raises `InputError` if the image is missing or unreadable."""
        name = image if isinstance(image, str) else hashlib.sha256(image).hexdigest()
        if name not in self._tasks:
            self._room.acquire()
            self._tasks[name] = self._pool.submit(self._store, image)
            self._tasks[name].add_done_callback(self._done)
        return self._tasks[name]

    def _done(self, _: Future[str]) -> None:
        self._room.release()
        self._on_done()

    def _store(self, image: str | bytes) -> str:
        source = self._finder.find(image) if isinstance(image, str) else image
        if isinstance(source, Path):
            status = source.stat()
            mark = hashlib.sha256(
                repr((source.resolve(), status.st_size, status.st_mtime_ns)).encode()
            ).hexdigest()
        else:
            mark = hashlib.sha256(source).hexdigest()
        if (self._media / self._stored.get(mark, "")).is_file():
            return self._stored[mark]
        name = self._convert(source)
        with self._journal.open("a") as journal:
            # On a new line, in case the last import was killed in the middle of one.
            journal.write(f"\n{mark} {name}")
        return name

    def _convert(self, source: Path | bytes) -> str:
        try:
            if isinstance(source, Path) and source.name.lower().endswith(volumes.SUFFIXES):
                return volumes.store_volume(source, self._media)
            with Image.open(source if isinstance(source, Path) else io.BytesIO(source)) as image:
                return store_image(image, self._media)
        except UNREADABLE as error:
            # A full disk is not the image's fault.
            if isinstance(error, OSError) and error.errno and error.filename != str(source):
                raise
            raise InputError(f"unreadable: {str(error).partition(chr(10))[0][:80]}") from None
