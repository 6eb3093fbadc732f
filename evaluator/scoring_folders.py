"""Where the reader and slow metrics keep what they have worked out, and say how far they are."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

from evaluator.paths import home, write_whole

_REPORT_SECONDS = 2
_LINES_A_FILE = 500


@dataclass
class ScoringFolders:
    # For verdicts and readings, which must stay as they were first made.
    lasting: Path
    # For what can be computed again.
    cache: Path
    # Without it, progress goes to standard error.
    progress: Path | None = None
    # How long the reader may keep other runs waiting. Without it, it reads to the end.
    turn_seconds: float | None = None
    # What organizers should look into.
    flags: list[str] = field(default_factory=list)
    _reported_at: float = 0

    def report(self, metric: str, done: int, total: int) -> None:
        if time.monotonic() < self._reported_at + _REPORT_SECONDS or not total:
            return
        self._reported_at, text = time.monotonic(), f"{metric}: {done:,} of {total:,}"
        if self.progress:
            write_whole(self.progress, text.encode())
        elif 1 < done < total:
            print(text, file=sys.stderr)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            if self.progress:
                self.progress.unlink(missing_ok=True)


_current: ContextVar[ScoringFolders | None] = ContextVar("folders", default=None)


def current_folders() -> ScoringFolders:
    return _current.get() or _desk_in(home())


@cache
def _desk_in(folder: Path) -> ScoringFolders:
    return ScoringFolders(folder / "scoring", folder / "scoring")


class Journal:
    """Records by key. Each is written as it comes, so a kill loses none. Small files are cheap to copy."""

    def __init__(self, folder: Path) -> None:
        self.records: dict[str, Any] = {}
        self._folder, self._name, self._written = folder, uuid4().hex, 0
        for path in sorted(folder.glob("*.jsonl")):
            for line in path.read_bytes().splitlines():
                # A last line may have been cut short.
                with suppress(ValueError):
                    self.records.setdefault(*json.loads(line))

    def add(self, key: str, record: Any) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self._folder / f"{self._name}-{self._written // _LINES_A_FILE}.jsonl").open("a") as file:
            file.write(json.dumps([key, record]) + "\n")
        self.records[key], self._written = record, self._written + 1
