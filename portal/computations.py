"""Long computations that organizers ask for. They run one at a time, and the latest results are kept."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

_Result = TypeVar("_Result")
_MOST_KEPT = 24


@dataclass
class ImportDraft:
    """How far an import in Admin has come. A restart forgets it, and no split has changed by then."""

    # Held for each step, and for each change of the challenge's folder.
    lock: threading.Lock = field(default_factory=threading.Lock)
    title: str = ""
    step: Future[Any] | None = None
    # By the archive's name. Further files may arrive meanwhile.
    unpacking: dict[str, Future[None]] = field(default_factory=dict)
    # Of the table that was chosen.
    header: Any = None


class Computations:
    def __init__(self) -> None:
        self._known: dict[Hashable, Future[Any]] = {}
        self._lock, self._turn = threading.Lock(), threading.Lock()

    def of(self, key: Hashable, work: Callable[[], _Result]) -> Future[_Result]:
        """`key` names all that the result depends on. A failure is handed out once, and then tried again."""
        with self._lock:
            found = self._known.pop(key, None)
            if found is None:
                found = self.start(work)
            if not (found.done() and found.exception()):
                self._known = dict([*self._known.items(), (key, found)][-_MOST_KEPT:])
        return found

    def start(self, work: Callable[[], _Result]) -> Future[_Result]:
        future: Future[_Result] = Future()
        # A daemon, so that the portal can stop without waiting for it.
        threading.Thread(target=self._do, args=(future, work), daemon=True).start()
        return future

    def _do(self, future: Future[_Result], work: Callable[[], _Result]) -> None:
        with self._turn:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
