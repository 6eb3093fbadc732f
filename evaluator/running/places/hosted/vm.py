"""One rented machine. Files reach it through the runner, so it never needs a token."""

import json
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from typing import TypeVar
from uuid import uuid4

import httpx2
from huggingface_hub import Sandbox, errors

from evaluator.errors import Failed, Reason
from evaluator.limits import MB
from evaluator.running.log import Log
from evaluator.running.places.hosted.account import VM_LABEL, Account, hosting_failures
from evaluator.running.sandboxes.command import GUEST

ROOT, _PARTS = "/medvqa", "/medvqa-parts"
# It has the compiler and headers that Triton needs.
_IMAGE = f"python:{sys.version_info.major}.{sys.version_info.minor}"
_PART_BYTES = 32 * MB
# A machine that hears nothing for this long ends itself, which is what stops it after a crash.
_IDLE_SECONDS, _CALL_SECONDS = 300, 30
_START_SECONDS = 900
_TRIES = 3
_Result = TypeVar("_Result")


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
    def __init__(self, sandbox: Sandbox, end: Callable[[], None]) -> None:
        self._sandbox, self.end = sandbox, end

    def run(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] = {},
        on_line: Callable[[str], None] = lambda line: None,
    ) -> None:
        """One of our own programs."""
        pending, log = [""], Log(4000)

        def take(text: str) -> None:
            *lines, pending[0] = (pending[0] + text).split("\n")
            for line in lines:
                on_line(line)

        done = self._sandbox.run(
            list(argv),
            env=dict(env),
            on_stdout=take,
            on_stderr=lambda text: log.write(text.encode(errors="replace")),
            check=False,
            capture_output=False,
        )
        if not done.ok:
            raise errors.SandboxError(f"A step in the machine failed: {log.text().strip()[-400:]}")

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

    def pack(self) -> None:
        """All that the job has built up here."""
        script = (
            f"mkdir {_PARTS} && tar -c --sparse -C {ROOT} . | split -d -a 6 -b {_PART_BYTES} - {_PARTS}/part-"
        )
        self.run(["bash", "-o", "pipefail", "-c", script])

    def take_from(self, other: "Vm") -> None:
        for entry in other._sandbox.files.list(_PARTS):
            self._write(entry.name, _again(partial(other._sandbox.files.read, f"{_PARTS}/{entry.name}")))
        other.end()
        script = (
            f"mkdir {ROOT} && find {_PARTS} -type f | sort | xargs cat | tar -x -C {ROOT} && rm -r {_PARTS}"
        )
        self.run(["bash", "-o", "pipefail", "-c", script])

    def download(self, name: str, target: str) -> None:
        _again(partial(self._sandbox.files.download, f"{ROOT}/{name}", target))

    def _write(self, name: str, content: bytes) -> None:
        _again(partial(self._sandbox.files.write, f"{_PARTS}/{name}", content))


@contextmanager
def rented(account: Account, hosts: Sequence[str] | None, bill: Bill, stop: threading.Event) -> Iterator[Vm]:
    """`hosts` is None for no network. The machine ends with the block, at `stop`, or at a full bill."""
    account.in_use.add(label := uuid4().hex)
    # From when it answers. The Hub's own start, which is earlier, counts once the account is settled.
    span = [0.0, 0.0]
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
        bill.spans.append(span := [time.monotonic(), float("inf")])
        over = threading.Event()

        def end() -> None:
            over.set()
            sandbox.kill()
            span[1] = min(span[1], time.monotonic())
            account.note_end(label, span[1] - span[0])

        threading.Thread(target=_watch, args=(sandbox, bill, stop, over, end), daemon=True).start()
        try:
            with hosting_failures(Reason.RUNNER_LOST):
                yield Vm(sandbox, end)
        except Exception:
            if stop.is_set():
                raise Failed(Reason.INTERRUPTED) from None
            if bill.is_overdrawn:
                raise Failed(
                    Reason.PLATFORM_ERROR, "Moving its files took longer than is paid for."
                ) from None
            raise
        finally:
            end()
    finally:
        # One that never answered has been cancelled by the Hub's client.
        account.note_end(label, min(span[1], time.monotonic()) - span[0])
        account.in_use.discard(label)


def _watch(
    sandbox: Sandbox, bill: Bill, stop: threading.Event, over: threading.Event, end: Callable[[], None]
) -> None:
    called = time.monotonic()
    while not over.wait(0.2):
        if stop.is_set() or bill.is_overdrawn:
            end()
        elif time.monotonic() > called + _CALL_SECONDS:
            called = time.monotonic()
            # A command that is running does not count as a sign of life.
            with suppress(errors.SandboxError, httpx2.HTTPError, RuntimeError):
                sandbox.files.stat("/")


def _again(call: Callable[[], _Result]) -> _Result:
    for pause in range(_TRIES - 1):
        with suppress(errors.SandboxError, httpx2.HTTPError):
            return call()
        time.sleep(pause)
    return call()
