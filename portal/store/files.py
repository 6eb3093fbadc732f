"""Files by key: outputs, logs and index maps."""

from pathlib import Path

from evaluator.paths import write_whole


class Files:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, key: str, content: bytes, *, durable: bool = True) -> None:
        write_whole(self.folder / key, content, durable=durable)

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
    return f"runs/{run}/upload"


def index_key(checksum: str) -> str:
    return f"indexes/{checksum}.json"
