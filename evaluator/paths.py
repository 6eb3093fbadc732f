"""Where caches, default data and the starter repos live."""

import os
from pathlib import Path

TEMPLATES = Path(__file__).resolve().parents[1] / "templates"


def home() -> Path:
    if chosen := os.environ.get("MEDVQA_HOME"):
        return Path(chosen).expanduser().resolve()
    # Root's own home is closed to the unprivileged user that runs the sandbox.
    return Path("/var/lib/medvqa") if os.geteuid() == 0 else Path.home() / ".local/share/medvqa"


def write_whole(path: Path, content: bytes, *, durable: bool = False) -> None:
    """Write so that a reader, or a restart after a crash, finds the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
