"""Files by key: outputs, logs and statistics."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from evaluator.paths import write_whole


class Files:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._changed: set[str] = set()
        self._sizes: dict[Path, int] = {}

    def put(self, key: str, content: bytes, *, durable: bool = True) -> None:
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

    @contextmanager
    def staged(self, content: bytes) -> Iterator[Callable[[str], None]]:
        """Writes now, and gives a function that files it under a key: no transaction waits for gigabytes."""
        path = self.folder / "staged" / uuid4().hex
        write_whole(path, content, durable=True)

        def keep(key: str) -> None:
            self.path(key).parent.mkdir(parents=True, exist_ok=True)
            path.replace(self.path(key))
            self._changed.add(key)

        try:
            yield keep
        finally:
            path.unlink(missing_ok=True)

    def path(self, key: str) -> Path:
        """For reading a file that is too large to hold in memory."""
        return self.folder / key

    def get(self, key: str) -> bytes:
        return (self.folder / key).read_bytes()

    def has(self, key: str) -> bool:
        return (self.folder / key).exists()

    def text(self, key: str) -> str:
        return self.get(key).decode() if self.has(key) else ""


def log_key(run: int, *, hidden: bool) -> str:
    return f"runs/{run}/{'hidden' if hidden else 'open'}.log"


def output_key(run: int) -> str:
    return f"runs/{run}/output"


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


def statistics_key(run: int, edition_tag: str) -> str:
    return f"runs/{run}/statistics-{edition_tag}.npz"
