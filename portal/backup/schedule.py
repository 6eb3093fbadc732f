"""Decides when the data is copied. Callers that wait at the same time share one copy."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from portal.backup.state import StateBackup, Superseded
from portal.backup.storage import Conflict, StorageError
from portal.store.database import Database
from portal.store.files import Files

WAIT_SECONDS = 90
NOT_SAFE = (
    "This has arrived, but the portal's storage is not answering, so a restart could still lose it. Look "
    "in a few minutes whether it is there."
)
# The Hub rations commits, at a rate that it does not state. These allow 120 an hour at the most.
_BURST, _SECONDS_A_COMMIT, _HUB_GAP_SECONDS = 60, 60, 2.5
# What nobody is watching leaves this many to submissions.
_RESERVE = 45
_UNASKED_SECONDS = 300
_LAST_COPY_SECONDS = 25
_logger = logging.getLogger(__name__)


class RateLimit:
    """A token bucket."""

    def __init__(self, now: float) -> None:
        self._tokens, self._last = float(_BURST), now - _HUB_GAP_SECONDS

    def due(self, *, urgent: bool) -> float:
        lacking = min(1, 1 + (0 if urgent else _RESERVE) - self._tokens)
        return self._last + max(_HUB_GAP_SECONDS, lacking * _SECONDS_A_COMMIT)

    def spend(self, now: float) -> None:
        self._tokens, self._last = min(_BURST, self._tokens + (now - self._last) / _SECONDS_A_COMMIT) - 1, now


class BackupSchedule:
    def __init__(self, backup: StateBackup, database: Database, files: Files) -> None:
        self._backup, self._database, self._files = backup, database, files
        self._changed = threading.Condition()
        # Each with the count of changes that it needs copied, and whether it is urgent.
        self._waiting: list[tuple[int, bool, Future[None]]] = []
        self._keys: set[str] = set()
        self._copied, self._copied_at, self._retry_at = -1, time.monotonic(), 0.0
        self._rate_limit = RateLimit(time.monotonic()) if backup.storage.is_limited else None
        self._is_closed = False
        self.problem = ""
        self.superseded: Superseded | None = None
        self.on_superseded: Callable[[], object] = lambda: None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def stored_bytes(self) -> int:
        return self._backup.stored_bytes

    def request(self, *, urgent: bool = True) -> Future[None]:
        """Done once all that has been written so far is in the storage."""
        done: Future[None] = Future()
        # So that a caller who gives up cannot cancel it.
        done.set_running_or_notify_cancel()
        with self._changed:
            if self.superseded:
                done.set_exception(self.superseded)
            elif self._database.changes <= self._copied:
                done.set_result(None)
            else:
                self._waiting.append((self._database.changes, urgent, done))
                self._changed.notify()
        return done

    async def arrival(self, *, urgent: bool = True) -> None:
        """For requests. It holds no thread, so a silent storage cannot stall the runners' heartbeats."""
        try:
            await asyncio.wait_for(asyncio.wrap_future(self.request(urgent=urgent)), WAIT_SECONDS)
        except TimeoutError:
            raise StorageError(NOT_SAFE) from None

    def close(self) -> None:
        with suppress(StorageError, TimeoutError):
            self.request().result(_LAST_COPY_SECONDS)
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join(5)

    def _work(self) -> None:
        failures = 0
        while self._await_turn():
            changes = self._database.changes
            if self._rate_limit:
                self._rate_limit.spend(time.monotonic())
            try:
                self._backup.save(self._changed_keys)
            except Superseded as error:
                self._give_up(error)
                return
            except Exception as error:
                failures, self.problem = failures + 1, f"The data cannot be copied. {error}"
                if failures > 1 or not isinstance(error, Conflict):
                    _logger.error("%s", self.problem)
                    self._retry_at = time.monotonic() + min(2 ** (failures - 1), 60)
                continue
            failures, self.problem, self._keys = 0, "", set()
            with self._changed:
                self._copied, self._copied_at = changes, time.monotonic()
                for _, _, done in (waiter for waiter in self._waiting if waiter[0] <= changes):
                    done.set_result(None)
                self._waiting = [waiter for waiter in self._waiting if waiter[0] > changes]

    def _changed_keys(self) -> set[str]:
        self._keys |= self._files.take_changed()
        return self._keys

    def _await_turn(self) -> bool:
        with self._changed:
            while not self._is_closed:
                now = time.monotonic()
                is_old = self._database.changes > self._copied and now > self._copied_at + _UNASKED_SECONDS
                is_urgent = any(urgent for _, urgent, _ in self._waiting)
                due = max(self._retry_at, self._rate_limit.due(urgent=is_urgent) if self._rate_limit else 0)
                if (self._waiting or is_old) and now >= due:
                    return True
                self._changed.wait(min(due - now, 5) if due > now else 5)
        return False

    def _give_up(self, error: Superseded) -> None:
        with self._changed:
            self.superseded, self.problem = error, str(error)
            for _, _, done in self._waiting:
                done.set_exception(
                    StorageError("The portal is restarting, and this was not kept. Try again.")
                )
        self.on_superseded()
