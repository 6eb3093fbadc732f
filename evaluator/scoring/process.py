"""Scoring in a child process that stays warm, so that it never holds the interpreter of the web server."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any, Concatenate, ParamSpec, TypeVar

import psutil

from evaluator.challenge.folder import Challenge
from evaluator.errors import Failed, InputError, Reason
from evaluator.scoring.bounds import Bounds

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_WATCH_SECONDS = 0.02
_TRIES = 2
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

    def call_within(
        self,
        bounds: Bounds,
        function: Callable[Concatenate[Challenge, _Arguments], _Result],
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Result:
        """For reading an upload. Only a `ScoringProcess` can enforce the bounds."""
        return self.call(function, *arguments, **options)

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
        self._restarting = threading.Lock()
        self._pool = self._start()
        # Uploads are read one at a time, in a child of their own, which can be killed without harm.
        self._reading = threading.Lock()
        self._reader: ScoringProcess | None = None

    def call(
        self,
        function: Callable[Concatenate[Challenge, _Arguments], _Result],
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Result:
        try:
            return self._result(function, arguments, options)
        except BrokenProcessPool:
            if self._is_closed:
                raise
        # The child may have died while it was idle, or of another call. A new one has been started.
        return self._result(function, arguments, options)

    def call_within(
        self,
        bounds: Bounds,
        function: Callable[Concatenate[Challenge, _Arguments], _Result],
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Result:
        with self._reading:
            reader = self._started_reader()
            for _ in range(_TRIES):
                child = psutil.Process(reader.call(_prepare_to_read))
                try:
                    return reader._result(function, arguments, options, watch=_watcher(child, bounds))
                except BrokenProcessPool:
                    if self._is_closed:
                        raise
        # The watcher would have raised, had the file gone past its bounds.
        raise Failed(Reason.PLATFORM_ERROR, f"The process that read {bounds.file_name} died. Try again.")

    @contextmanager
    def apart(self) -> Iterator[Scorer]:
        with closing(ScoringProcess(self._challenge, in_background=True)) as other:
            yield other

    def close(self) -> None:
        """It does not wait: an output is scored again after a restart."""
        with self._restarting:
            self._is_closed = True
        if self._reader:
            self._reader.close()
        for process in self._spawner.started:
            process.kill()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _started_reader(self) -> "ScoringProcess":
        with self._restarting:
            if self._is_closed:
                raise BrokenProcessPool("The portal is stopping.")
            self._reader = self._reader or ScoringProcess(self._challenge)
            return self._reader

    def _result(
        self,
        function: Callable[..., _Result],
        arguments: tuple[object, ...],
        options: dict[str, object],
        watch: Callable[[], None] | None = None,
    ) -> _Result:
        pool = self._pool
        try:
            future = pool.submit(_call, function, arguments, options)
            while watch and wait([future], timeout=_WATCH_SECONDS).not_done:
                watch()
            return future.result()
        except BrokenProcessPool:
            with self._restarting:
                if pool is self._pool and not self._is_closed:
                    self._pool = self._start()
            raise

    def _start(self) -> ProcessPoolExecutor:
        self._spawner = _Spawner()
        pool = ProcessPoolExecutor(1, self._spawner, initializer=_follow_parent)
        # As a task: writing a large initializer's argument blocks for ever if the child dies while it starts.
        pool.submit(_begin, self._challenge, self._in_background)
        return pool


def _watcher(child: psutil.Process, bounds: Bounds) -> Callable[[], None]:
    """Gives a function that kills the child, and raises, once it has gone past the bounds."""

    def usage() -> tuple[float, int]:
        times = child.cpu_times()
        return times.user + times.system, child.memory_info().rss

    seconds_before, bytes_before = usage()

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            seconds, memory_bytes = usage()
            try:
                bounds.check(seconds=seconds - seconds_before, memory_bytes=memory_bytes - bytes_before)
            except InputError:
                child.kill()
                raise

    return watch


def _prepare_to_read(challenge: Challenge) -> int:
    """Returns the child's process id, once it has loaded what no upload should be charged for."""
    import_module("evaluator.scoring.uploads")
    return os.getpid()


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
