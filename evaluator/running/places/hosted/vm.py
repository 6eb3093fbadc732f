"""One rented machine. Files reach it through the runner, so it never needs a token."""

import json
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Self, TypeVar
from uuid import uuid4

import httpx2
from huggingface_hub import Sandbox, errors
from tenacity import Retrying, retry_if_exception, stop_after_delay, stop_when_event_set, wait_exponential

from evaluator.errors import Failed, Reason
from evaluator.limits import MB
from evaluator.running.places.hosted.account import VM_LABEL, Account, hosting_failures
from evaluator.running.sandboxes.command import GUEST

ROOT, _PARTS = "/medvqa", "/medvqa-parts"
_LAST_WORDS = "/medvqa-last-words"
# It has the compiler and headers that Triton needs.
_IMAGE = f"python:{sys.version_info.major}.{sys.version_info.minor}"
_PART_BYTES = 32 * MB
# A machine that hears nothing for this long ends itself, which is what stops it after a crash.
_IDLE_SECONDS = 300
_CALL_SECONDS = 30
# Users report waits of half an hour for a GPU.
_START_SECONDS = 3600
# For how long a machine may be out of reach.
_PATIENCE_SECONDS = 240
# After a shard, a machine waits this long for the run's next one.
_REST_SECONDS = 20
# The Hub ends every machine after this long.
_LIFETIME_SECONDS = 24 * 3600
_Result = TypeVar("_Result")
Parts = Iterable[tuple[str, bytes]]


class Bill:
    """The time of one job's machines, and how much they may have."""

    def __init__(self, most_seconds: float) -> None:
        self.most_seconds = most_seconds
        self.spans: list[list[float]] = []

    @property
    def seconds(self) -> list[float]:
        return [min(end, time.monotonic()) - start for start, end in self.spans.copy()]

    @property
    def is_overdrawn(self) -> bool:
        return sum(self.seconds) > self.most_seconds


class Vm:
    """It ends when told to, when its job is stopped or overdrawn, or when it has rested for too long."""

    def __init__(self, account: Account, sandbox: Sandbox, label: str) -> None:
        self._account, self._sandbox, self._label = account, sandbox, label
        # From when it answers. The Hub's own start, which is earlier, counts once the account is settled.
        self._started = time.monotonic()
        self._ended = threading.Event()
        self._ending = threading.RLock()
        self._must_end: Callable[[], bool] = lambda: False
        self._span = [0.0, 0.0]
        threading.Thread(target=self._watch, daemon=True).start()

    @classmethod
    def rent(cls, account: Account, hosts: Sequence[str] | None) -> Self:
        """`hosts` is None for no network."""
        label = uuid4().hex
        account.in_use.add(label)
        try:
            with hosting_failures():
                sandbox = Sandbox.create(
                    _IMAGE,
                    flavor=account.flavor,
                    network="none" if hosts is None else {"allow": list(hosts)},
                    idle_timeout=_IDLE_SECONDS,
                    start_timeout=_START_SECONDS,
                    labels=account.labels | {VM_LABEL: label},
                    namespace=account.namespace,
                    token=account.token,
                )
        except Exception:
            # One that never answered has been cancelled by the Hub's client.
            account.note_end(label, 0)
            raise
        return cls(account, sandbox, label)

    def can_last(self, seconds: float) -> bool:
        return not self._ended.is_set() and time.monotonic() + seconds < self._started + _LIFETIME_SECONDS

    def begin_job(self, bill: Bill, stop: threading.Event) -> bool:
        """False if it has ended."""
        with self._ending:
            if self._ended.is_set():
                return False
            self._span = [time.monotonic(), float("inf")]
            bill.spans.append(self._span)
            self._must_end = lambda: stop.is_set() or bill.is_overdrawn
            return True

    def rest(self) -> None:
        until = time.monotonic() + _REST_SECONDS
        self._span[1] = time.monotonic()
        self._must_end = lambda: time.monotonic() > until

    def end(self) -> None:
        with self._ending:
            if self._ended.is_set():
                return
            self._ended.set()
            self._sandbox.kill()
            self._span[1] = min(self._span[1], time.monotonic())
            self._account.note_end(self._label, time.monotonic() - self._started)

    def run(
        self, argv: Sequence[str], env: Mapping[str, str] = {}, meanwhile: Callable[[], None] = lambda: None
    ) -> None:
        """One of our own programs. It runs detached, so that it outlives a dropped connection."""
        # The name tells whether a request whose reply was lost has started it.
        name = uuid4().hex
        command = ["bash", "-o", "pipefail", "-c", f'"$@" 2>&1 | tail -c 400 >{_LAST_WORDS}', name, *argv]

        def exit_code() -> int | None:
            started = [process for process in self._sandbox.processes() if name in process.cmd]
            if not started:
                self._sandbox.run(command, env=dict(env), background=True)
            if not started or started[0].running:
                return None
            return -1 if started[0].exit_code is None else started[0].exit_code

        pause = 0.05
        while (status := self._patiently(exit_code)) is None:
            meanwhile()
            time.sleep(pause)
            pause = min(1.5 * pause, 1)
        if status:
            last_words = self._patiently(partial(self._sandbox.files.read, _LAST_WORDS))
            raise errors.SandboxError(f"A step in the machine failed: {last_words.decode(errors='replace')}")

    def send(self, files: Iterable[tuple[str, Iterable[bytes]]]) -> None:
        """As one stream in parts, since a repo may be larger than the runner's disk."""
        sizes, part, numbers = [], bytearray(), count()
        for name, chunks in files:
            size = 0
            for chunk in chunks:
                part += chunk
                size += len(chunk)
                if len(part) >= _PART_BYTES:
                    self._write(f"part-{next(numbers):06}", bytes(part))
                    part.clear()
            sizes.append((name, size))
        self._write(f"part-{next(numbers):06}", bytes(part))
        self._write("list.json", json.dumps(sizes).encode())
        self.run(["python", "-I", "-c", (GUEST / "unpack.py").read_text(), _PARTS, ROOT])

    def pack(self) -> tuple[Parts, int]:
        """All that the job has built up here, and its size. The parts are fetched as they are asked for."""
        script = (
            f"mkdir {_PARTS} && tar -c --sparse -C {ROOT} . | split -d -a 6 -b {_PART_BYTES} - {_PARTS}/part-"
        )
        self.run(["bash", "-o", "pipefail", "-c", script])
        files = self._sandbox.files
        entries = self._patiently(partial(files.list, _PARTS))
        parts = (
            (entry.name, self._patiently(partial(files.read, f"{_PARTS}/{entry.name}"))) for entry in entries
        )
        return parts, sum(entry.size for entry in entries)

    def receive(self, parts: Parts) -> None:
        for name, content in parts:
            self._write(name, content)

    def unpack(self) -> None:
        script = (
            f"mkdir {ROOT} && find {_PARTS} -type f | sort | xargs cat | tar -x -C {ROOT} && rm -r {_PARTS}"
        )
        self.run(["bash", "-o", "pipefail", "-c", script])

    def read(self, name: str) -> bytes | None:
        files, path = self._sandbox.files, f"{ROOT}/{name}"
        return self._patiently(lambda: files.read(path) if files.exists(path) else None)

    def download(self, name: str, target: Path) -> None:
        self._patiently(partial(self._sandbox.files.download, f"{ROOT}/{name}", target))

    def _write(self, name: str, content: bytes) -> None:
        self._patiently(partial(self._sandbox.files.write, f"{_PARTS}/{name}", content))

    def _patiently(self, call: Callable[[], _Result]) -> _Result:
        retrying = Retrying(
            retry=retry_if_exception(_may_pass),
            stop=stop_after_delay(_PATIENCE_SECONDS) | stop_when_event_set(self._ended),
            wait=wait_exponential(multiplier=0.1, max=10),
            reraise=True,
        )
        return retrying(call)

    def _watch(self) -> None:
        called = time.monotonic()
        while not self._ended.wait(0.2):
            with self._ending:
                if self._must_end():
                    self.end()
            if time.monotonic() > called + _CALL_SECONDS:
                called = time.monotonic()
                # Its job may be busy with another machine, or waiting for one.
                with suppress(errors.SandboxError, httpx2.HTTPError, RuntimeError):
                    self._sandbox.files.stat("/")


class RestingVms:
    """Offline machines that have answered a shard, and can take another of the same run."""

    def __init__(self) -> None:
        self._by_preparation: dict[str, list[Vm]] = {}
        self._lock = threading.Lock()

    def put(self, preparation: str, vm: Vm) -> None:
        vm.rest()
        with self._lock:
            self._by_preparation.setdefault(preparation, []).append(vm)

    def take(self, preparation: str, bill: Bill, stop: threading.Event) -> Vm | None:
        with self._lock:
            resting = self._by_preparation.get(preparation, [])
            while resting:
                vm = resting.pop()
                if vm.can_last(bill.most_seconds) and vm.begin_job(bill, stop):
                    return vm
        return None

    def end_all(self) -> None:
        with self._lock:
            for resting in self._by_preparation.values():
                for vm in resting:
                    vm.end()
            self._by_preparation.clear()


@contextmanager
def machine_failures(bill: Bill, stop: threading.Event) -> Iterator[None]:
    """Says why a call to a machine has failed."""
    try:
        with hosting_failures(Reason.RUNNER_LOST):
            yield
    except Exception:
        if stop.is_set():
            raise Failed(Reason.INTERRUPTED) from None
        if bill.is_overdrawn:
            raise Failed(Reason.PLATFORM_ERROR, "Moving its files took longer than is paid for.") from None
        raise


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, errors.SandboxError):
        return error.status_code is None or error.status_code == 429 or error.status_code >= 500
    return isinstance(error, httpx2.HTTPError)
