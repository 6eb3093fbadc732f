"""The folders that one owner's commands use on a runner: a team's, or a base environment's."""

import fcntl
import hashlib
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from evaluator.errors import Failed, Reason
from evaluator.kinds.untrusted import read_untrusted
from evaluator.paths import write_whole
from evaluator.running import usage
from evaluator.running.budget import READY, mark_used
from evaluator.running.page_cache import drop
from evaluator.running.sandboxes.base import Sandbox

_LOCK_POLL_SECONDS = 0.05


def team_folder(caches: Path, team: str) -> Path:
    return caches / "teams" / hashlib.sha256(team.encode()).hexdigest()[:16]


def is_marked_ready(folder: Path, preparation: str) -> bool:
    return (folder / READY).exists() and (folder / READY).read_text() == preparation


def mark_ready(folder: Path, preparation: str) -> None:
    write_whole(folder / READY, preparation.encode())


class TeamLock:
    """Hidden steps share a team's folder, and a preparation has it alone, across threads and runners.

    A hidden step could otherwise signal to the team's rehearsal, which has a network.
    """

    def __init__(self, folder: Path, stop: threading.Event) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._stop = folder, stop
        self._file = (folder / "lock").open("a+")

    def share_if(self, is_prepared: Callable[[], bool]) -> bool:
        """Waits for the folder. If it is prepared, shares it and returns True. If not, takes it alone."""
        while True:
            if self._take(fcntl.LOCK_SH):
                mark_used(self._folder)
                if is_prepared():
                    return True
                if self._take(fcntl.LOCK_EX):
                    (self._folder / READY).unlink(missing_ok=True)
                    return False
                fcntl.flock(self._file, fcntl.LOCK_UN)
            if self._stop.wait(_LOCK_POLL_SECONDS):
                raise Failed(Reason.INTERRUPTED)

    def share(self) -> None:
        """Linux changes the lock in one step, so no other preparation comes between."""
        fcntl.flock(self._file, fcntl.LOCK_SH)

    def close(self) -> None:
        self._file.close()

    def _take(self, mode: int) -> bool:
        try:
            fcntl.flock(self._file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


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

    @property
    def usual_work(self) -> Path:
        """The working folder of the install, to which an editable package points."""
        return self.folder / "scratch-0/work"

    @contextmanager
    def scratch(self) -> Iterator[Scratch]:
        """Empty folders for one command. Commands that run side by side get different ones."""
        for number in count():
            root = self.folder / f"scratch-{number}"
            try:
                held = FileLock(root.with_suffix(".lock")).acquire(timeout=0)
            except Timeout:
                continue
            break
        with held:
            usage.remove(root)
            try:
                work, home, tmp, models = (root / name for name in ("work", "home", "tmp", "models"))
                yield Scratch(*map(self.sandbox.make_writable, (work, home, tmp, models)))
            finally:
                usage.remove(root)

    def clear_scratch(self) -> None:
        """Removes what the hidden steps of a runner that was killed have left."""
        for root in self.folder.glob("scratch*"):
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
