"""Files by key: outputs, logs and statistics."""

import math
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Protocol
from uuid import uuid4

from evaluator.kinds.base import Collected, as_file
from evaluator.paths import write_whole

STAGED = "staged"


class Elsewhere(Protocol):
    """Keeps files that the disk may have no room for."""

    # Held while a file is dropped from the disk, so that a newer one is not dropped in its place.
    lock: threading.Lock

    def has(self, key: str) -> bool: ...

    def brought(self, key: str) -> AbstractContextManager[None]:
        """The file is on the disk until the end of this."""


class Files:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.elsewhere: Elsewhere | None = None
        # Of the data folder's disk, as last measured.
        self.free_bytes = math.inf
        self._changed: set[str] = set()
        self._sizes: dict[Path, int] = {}

    def put(self, key: str, content: bytes, *, durable: bool = True) -> None:
        with self._replacing():
            write_whole(self.folder / key, content, durable=durable)
        self._changed.add(key)

    def notice(self, pattern: str) -> bool:
        """Whether any of these files, which only grow, has grown since the last call."""
        sizes = {path: path.stat().st_size for path in self.folder.glob(pattern)}
        grown = [path for path, size in sizes.items() if size != self._sizes.get(path)]
        self._sizes.update(sizes)
        self._changed.update(path.relative_to(self.folder).as_posix() for path in grown)
        return bool(grown)

    def take_changed(self) -> set[str]:
        """The keys that were written since the last call."""
        return {self._changed.pop() for _ in range(len(self._changed))}

    def receiving(self) -> AbstractContextManager[IO[bytes]]:
        """A file that `staged` takes without copying it."""
        (self.folder / STAGED).mkdir(parents=True, exist_ok=True)
        return tempfile.NamedTemporaryFile(dir=self.folder / STAGED)

    @contextmanager
    def staged(self, content: Collected) -> Iterator[Callable[[str], None]]:
        """Writes now, and gives a function that files it under a key: no transaction waits for gigabytes."""
        path, source = (self.folder / STAGED / uuid4().hex).absolute(), as_file(content)
        is_received = Path(str(getattr(source, "name", ""))).parent == path.parent
        with nullcontext(source) if is_received else self.receiving() as file:
            if not is_received:
                shutil.copyfileobj(source, file)
            file.flush()
            os.fsync(file.fileno())
            path.hardlink_to(file.name)

        def keep(key: str) -> None:
            (self.folder / key).parent.mkdir(parents=True, exist_ok=True)
            with self._replacing():
                path.replace(self.folder / key)
            self._changed.add(key)

        try:
            yield keep
        finally:
            path.unlink(missing_ok=True)

    def path(self, key: str) -> Path:
        """Of a file that is no run's output or upload."""
        return self.folder / key

    @contextmanager
    def at_hand(self, key: str) -> Iterator[Path]:
        """For reading a file that is too large to hold in memory."""
        with self.elsewhere.brought(key) if self.elsewhere else nullcontext():
            yield self.folder / key

    def get(self, key: str) -> bytes:
        with self.at_hand(key) as path:
            return path.read_bytes()

    def has(self, key: str) -> bool:
        return (self.folder / key).exists() or bool(self.elsewhere and self.elsewhere.has(key))

    def _replacing(self) -> AbstractContextManager[object]:
        return self.elsewhere.lock if self.elsewhere else nullcontext()

    def text(self, key: str) -> str:
        return self.get(key).decode() if self.has(key) else ""


def log_key(run: int) -> str:
    return f"runs/{run}/open.log"


def hidden_log_key(run: int, shard: int) -> str:
    return f"runs/{run}/hidden-{shard}.log" if shard else f"runs/{run}/hidden.log"


def shard_output_key(run: int, shard: int) -> str:
    """Only a run of several shards has these."""
    return f"runs/{run}/shard-{shard}"


def output_key(run: int) -> str:
    return f"runs/{run}/output"


def sample_replies_key(run: int) -> str:
    """Some of its rehearsal's replies, by their rows' keys."""
    return f"runs/{run}/sample-replies.json"


def trajectory_key(run: int, shard: int | None) -> str:
    """Of a shard's calls of tools, or with None of the rehearsal's."""
    return f"runs/{run}/trajectory-{'sample' if shard is None else shard}"


def sample_keys_key(run: int) -> str:
    """The key of each row of the sample on which it called tools, by index."""
    return f"runs/{run}/sample-keys.json"


def upload_key(run: int) -> str:
    """The file as it was sent, kept in case a team disputes how it was read."""
    return f"runs/{run}/upload"


def asked_key(checksum: str) -> str:
    """The key and the digest of each row of a run's inputs."""
    return f"asked/{checksum}.json"


def cases_key(fingerprint: str) -> str:
    """The key and the case of each row of a test set, in the order of its statistics."""
    return f"test-sets/{fingerprint[:32]}.json"


def neighbours_key(run: int) -> str:
    return f"runs/{run}/neighbours.json"


def neighbour_key(run: int, rank: int) -> str:
    """One of the run's images that are most like real ones."""
    return f"runs/{run}/neighbour-{rank}.png"


def sample_review_key(run: int) -> str:
    """Its rehearsal's replies, each with its reading and whether that is right."""
    return f"runs/{run}/sample-review.json"


def card_key(run: int, edition_tag: str) -> str:
    return f"runs/{run}/card-{edition_tag}.json"


def statistics_key(run: int, edition_tag: str) -> str:
    return f"runs/{run}/statistics-{edition_tag}.npz"
