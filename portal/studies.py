"""Long computations that organizers ask for. They run one at a time, and the latest results are kept."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

_Result = TypeVar("_Result")
_MOST_KEPT = 24


class Studies:
    def __init__(self) -> None:
        self._known: dict[Hashable, Future[Any]] = {}
        self._lock, self._turn = threading.Lock(), threading.Lock()

    def of(self, key: Hashable, work: Callable[[], _Result]) -> Future[_Result]:
        """`key` names all that the result depends on. A failure is handed out once, and then tried again."""
        with self._lock:
            if (found := self._known.pop(key, None)) is None:
                # A daemon, so that the portal can stop without waiting for it.
                threading.Thread(target=self._do, args=(found := Future(), work), daemon=True).start()
            if not (found.done() and found.exception()):
                self._known = dict([*self._known.items(), (key, found)][-_MOST_KEPT:])
        return found

    def _do(self, future: Future[_Result], work: Callable[[], _Result]) -> None:
        with self._turn:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
