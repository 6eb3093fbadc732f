"""Scoring in a child process that stays warm, so that it never holds the interpreter of the web server."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any, Concatenate, ParamSpec, TypeVar

from evaluator.challenge.folder import Challenge

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_challenge: Challenge


class Scorer:
    """Calls functions that need the references, in this process."""

    def __init__(self, challenge: Challenge) -> None:
        self._challenge = challenge

    def call(
        self,
        function: Callable[Concatenate[Challenge, _Arguments], _Result],
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Result:
        return function(self._challenge, *arguments, **options)

    @contextmanager
    def apart(self) -> Iterator["Scorer"]:
        """For long work, which no score should wait for."""
        yield self


class _Spawner(SpawnContext):
    """Keeps hold of a pool's processes, which the pool itself cannot kill before Python 3.14."""

    def __init__(self) -> None:
        self.started: list[SpawnProcess] = []

    def Process(self, **options: Any) -> SpawnProcess:  # type: ignore[override]
        self.started.append(process := SpawnProcess(**options))
        return process


class ScoringProcess(Scorer):
    """The child is handed the parent's copy of the challenge, so both hold the same references."""

    def __init__(self, challenge: Challenge, *, in_background: bool = False) -> None:
        super().__init__(challenge)
        self._in_background, self._is_closed = in_background, False
        self._pool = self._start()

    def call(
        self,
        function: Callable[Concatenate[Challenge, _Arguments], _Result],
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Result:
        pool = self._pool
        try:
            return pool.submit(_call, function, arguments, options).result()
        except BrokenProcessPool:
            if pool is self._pool and not self._is_closed:
                self._pool = self._start()
            raise

    @contextmanager
    def apart(self) -> Iterator[Scorer]:
        with closing(ScoringProcess(self._challenge, in_background=True)) as other:
            yield other

    def close(self) -> None:
        """It does not wait: an output is scored again after a restart."""
        self._is_closed = True
        for process in self._spawner.started:
            process.kill()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _start(self) -> ProcessPoolExecutor:
        self._spawner = _Spawner()
        pool = ProcessPoolExecutor(1, self._spawner, initializer=_follow_parent)
        # As a task: writing a large initializer's argument blocks for ever if the child dies while it starts.
        pool.submit(_begin, self._challenge, self._in_background)
        return pool


def _begin(challenge: Challenge, in_background: bool) -> None:
    global _challenge
    if in_background:
        os.nice(19)
    _challenge = challenge


def _follow_parent() -> None:
    """Before any task: a parent that dies while it sends one leaves the child waiting for the rest."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(
    function: Callable[..., _Result], arguments: tuple[object, ...], options: dict[str, object]
) -> _Result:
    return function(_challenge, *arguments, **options)
