"""Scoring in a child process that stays warm, so that it never holds the interpreter of the web server."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from typing import Concatenate, ParamSpec, TypeVar

import psutil
from pebble import ProcessExpired, ProcessPool

from evaluator.challenge.folder import Challenge
from evaluator.errors import Failed, InputError, Reason
from evaluator.scoring.bounds import Bounds

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_WATCH_SECONDS = 0.02
_TRIES = 2
_challenge: Challenge | None = None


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
        _end(self._pool)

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
            if not pool.active:
                raise BrokenProcessPool("The scoring process has ended.")
            future = pool.schedule(_call, (function, arguments, options))
            while wait([future], timeout=_WATCH_SECONDS if watch else 0.5).not_done:
                # A pool that is stopped leaves its futures unfinished.
                if not pool.active:
                    raise BrokenProcessPool("The scoring process has been stopped.")
                if watch:
                    watch()
            result: _Result = future.result()
            return result
        except (BrokenProcessPool, ProcessExpired) as error:
            with self._restarting:
                if pool is self._pool and not self._is_closed:
                    _end(pool)
                    self._pool = self._start()
            raise BrokenProcessPool(str(error)) from None

    def _start(self) -> ProcessPool:
        pool = ProcessPool(1, initializer=_follow_parent, context=multiprocessing.get_context("spawn"))
        # As a task: writing a large initializer's argument blocks for ever if the child dies while it starts.
        pool.schedule(_begin, (self._challenge, self._in_background))
        return pool


def _end(pool: ProcessPool) -> None:
    """Kills its child, even in the middle of a call."""
    pool.stop()  # type: ignore[no-untyped-call]
    pool.join()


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
    if _challenge is None:
        raise BrokenProcessPool("The pool has replaced a child that died.")
    return function(_challenge, *arguments, **options)
