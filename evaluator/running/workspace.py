"""The folders that one owner's commands use on a runner: a team's, or a base environment's."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from evaluator.errors import Failed, Reason
from evaluator.kinds.untrusted import read_untrusted
from evaluator.running import usage
from evaluator.running.page_cache import drop
from evaluator.running.sandboxes.base import Sandbox


@contextmanager
def locked(folder: Path, stop: threading.Event) -> Iterator[Path]:
    """Hold a folder against other threads and other runners on this machine."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / "lock")
    while not lock.is_locked:
        if stop.is_set():
            raise Failed(Reason.INTERRUPTED)
        with suppress(Timeout):
            lock.acquire(timeout=0.5)
    try:
        yield folder
    finally:
        lock.release()


@dataclass(frozen=True)
class Scratch:
    work: Path
    home: Path
    tmp: Path
    models: Path

    @property
    def root(self) -> Path:
        """No command can write in it."""
        return self.work.parent


@dataclass(frozen=True)
class Workspace:
    folder: Path
    sandbox: Sandbox

    @contextmanager
    def scratch(self) -> Iterator[Scratch]:
        """Empty folders for one stage. Their paths never change, so editable installs keep working."""
        root = self.folder / "scratch"
        usage.remove(root)
        try:
            yield Scratch(
                *(self.sandbox.make_writable(root / name) for name in ("work", "home", "tmp", "models"))
            )
        finally:
            usage.remove(root)

    def cache(self, name: str, *, most_bytes: int) -> Path:
        """A writable folder that outlives the job. It is emptied before it can crowd out a new one."""
        folder = self.folder / name
        if folder.exists() and usage.disk_bytes([folder]) > most_bytes:
            usage.remove(folder)
        return self.sandbox.make_writable(folder)

    def leave_page_cache(self) -> None:
        """What cannot be gone through is deleted."""
        for part in self.folder.iterdir():
            if not drop([part]):
                usage.remove(part)


def loaded_models(listing: Path) -> dict[str, str]:
    """The commit of each model that a script took from the Hub's cache; several are joined by commas."""
    try:
        text = read_untrusted(listing, most_bytes=1 << 20).decode(errors="replace")
    except (Failed, OSError):
        return {}
    commits: dict[str, set[str]] = {}
    for model, commit in re.findall(r"(?am)^(\w[\w.-]{0,95}(?:/\w[\w.-]{0,95})?) ([0-9a-f]{40})$", text):
        commits.setdefault(model, set()).add(commit)
    return {model: ",".join(sorted(commits[model])[:10]) for model in list(commits)[:100]}
