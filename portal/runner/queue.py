"""The portal's queue, over HTTPS."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_exponential

from evaluator.errors import Failure, InputError, Reason
from evaluator.kinds.base import Collected, as_file
from evaluator.limits import MB
from evaluator.running.job import Claim, Lease, Outcome, Progress, RunnerStatus
from portal.client.api import Client, Refused, TooLarge, Unreachable
from portal.distribution import VERSION
from portal.runner.inputs import InputCache

# A Space that is rebuilt is away for minutes, and a result may have cost hours.
_REPORT_FOR_SECONDS = 3600
_logger = logging.getLogger(__name__)


class RemoteQueue:
    def __init__(self, client: Client, cache: InputCache) -> None:
        self._client, self._cache = client, cache
        self._is_reachable = True
        # Set once the portal has refused the key.
        self.refusal: InputError | None = None

    def lease(
        self, runner: str, status: RunnerStatus | None = None, *, only_repos: Sequence[str] | None = None
    ) -> Lease | None:
        asking = {"name": runner, "version": VERSION, "status": (status or RunnerStatus()).model_dump()}
        with suppress(Unreachable):
            if lease := self._post("/runner/lease", json=asking):
                return Lease.model_validate(lease)
        return None

    def renew(self, lease: Claim, script_seconds: float = 0) -> bool:
        """A job goes on while the portal is away: it keeps the lease if the portal was only restarting."""
        query = {"token": lease.token, "script_seconds": round(script_seconds, 1)}
        try:
            return bool(self._post(f"/runner/runs/{lease.run}/renew", params=query))
        except Unreachable:
            return self.refusal is None

    def progress(self, lease: Claim, progress: Progress) -> None:
        report = Outcome(progress=progress).model_dump_json()
        with suppress(TooLarge, Unreachable):
            self._post(f"/runner/runs/{lease.run}/progress", params={"token": lease.token}, content=report)

    def inputs(self, checksum: str) -> Path:
        return self._cache.folder(checksum)

    def complete(self, lease: Claim, outcome: Outcome, output: Collected | None) -> None:
        try:
            self._deliver(lease, outcome, output)
        except TooLarge:
            failure = Failure(reason=Reason.PLATFORM_ERROR, detail="A proxy refuses the result as too large.")
            short = Outcome(progress=Progress(stage=outcome.progress.stage), failure=failure)
            self._deliver(lease, short, None)

    def _deliver(self, lease: Claim, outcome: Outcome, output: Collected | None) -> None:
        path = f"/runner/runs/{lease.run}/complete"
        line = outcome.model_dump_json().encode()
        if output is not None:
            line += b"\n"
        size = {"Content-Length": str(len(line) + as_file(output or b"").seek(0, os.SEEK_END))}
        retrying = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, Unreachable) and not self.refusal),
            stop=stop_after_delay(_REPORT_FOR_SECONDS),
            wait=wait_exponential(max=15),
            reraise=True,
        )
        try:
            for attempt in retrying:
                with attempt:
                    report = chain([line], iter(partial(as_file(output or b"").read, MB), b""))
                    self._post(path, params={"token": lease.token}, content=report, headers=size)
        except Unreachable:
            gave_up = Unreachable(f"{self._client.url} has not taken the result in an hour.")
            raise self.refusal or gave_up from None

    def _post(self, path: str, **options: Any) -> object:
        """The portal's reply. Whatever keeps it from answering, but for the size, is `Unreachable`."""
        try:
            reply = self._client.parse(self._client.request("POST", path, tries=1, **options))
        except TooLarge:
            raise
        except (Unreachable, InputError) as error:
            if isinstance(error, Refused):
                self.refusal = error
            elif self._is_reachable:
                # A Space that is being built answers with pages of its own.
                _logger.warning("%s Trying again.", error)
            self._is_reachable = False
            raise Unreachable(str(error)) from None
        if not self._is_reachable:
            _logger.info("The portal is back.")
        self._is_reachable = True
        return reply
