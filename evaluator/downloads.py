"""Downloads that go on where they were cut. The Hub's client has the same, but it cannot be stopped."""

import re
import threading
from collections.abc import Iterator

import httpx2
from huggingface_hub import hf_raise_for_status
from tenacity import Retrying, retry_if_exception

from evaluator.errors import Failed, Reason

_SILENT_SECONDS = 120
# The Hub serves no more than 50 GB to one request.
_PIECE_BYTES = 10**10
_PAUSE_SECONDS = 1
# Its limits are counted in windows of five minutes.
_PATIENCE_SECONDS = 660
_MOST_FRUITLESS_TRIES = 4


def bearer(token: str | bool | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token and isinstance(token, str) else {}


def download(
    http: httpx2.Client,
    url: str,
    *,
    size: int | None = None,
    start: int = 0,
    stop: threading.Event | None = None,
) -> Iterator[bytes]:
    """The file from `start` on. Raises the client's errors once it gets no further."""
    stop = stop or threading.Event()
    setbacks = _Setbacks()

    def sleep(seconds: float) -> None:
        if stop.wait(seconds):
            raise Failed(Reason.INTERRUPTED)

    retrying = Retrying(
        retry=retry_if_exception(setbacks.is_worth_a_retry),
        wait=lambda _: setbacks.pause_seconds,
        sleep=sleep,
        reraise=True,
    )
    position = start
    for attempt in retrying:
        with attempt:
            while size is None or position < size:
                piece_start = position
                for chunk in _piece(http, url, position, size):
                    position += len(chunk)
                    setbacks.has_progressed = True
                    yield chunk
                # Whoever knows the size finds out if the file was shorter.
                if size is None or position - piece_start != _PIECE_BYTES:
                    break


class _Setbacks:
    """Of one download. A cut connection counts against it only if nothing has come since the last."""

    def __init__(self) -> None:
        self.has_progressed = False
        self.pause_seconds = 0.0
        self._fruitless_tries = 0
        self._waited_seconds = 0.0

    def is_worth_a_retry(self, error: BaseException) -> bool:
        has_progressed, self.has_progressed = self.has_progressed, False
        if isinstance(error, httpx2.TransportError):
            self._fruitless_tries = 0 if has_progressed else self._fruitless_tries + 1
            self.pause_seconds = _PAUSE_SECONDS * self._fruitless_tries
            return self._fruitless_tries < _MOST_FRUITLESS_TRIES
        response: httpx2.Response | None = getattr(error, "response", None)
        if response is None or response.status_code != 429:
            return False
        # Such as "resolvers";r=0;t=55, where t is the seconds until the next window.
        reset = re.search(r";\s*t\s*=\s*(\d+)", response.headers.get("RateLimit", ""))
        self.pause_seconds = max(1, int(reset[1])) if reset else 10 * _PAUSE_SECONDS
        self._waited_seconds += self.pause_seconds
        return self._waited_seconds <= _PATIENCE_SECONDS


def _piece(http: httpx2.Client, url: str, start: int, size: int | None) -> Iterator[bytes]:
    # Positions in a compressed reply would not be the file's.
    headers = {"Accept-Encoding": "identity"}
    end = start + _PIECE_BYTES - 1 if size and size - start > _PIECE_BYTES else ""
    if start or end:
        headers["Range"] = f"bytes={start}-{end}"
    with http.stream("GET", url, headers=headers, timeout=_SILENT_SECONDS) as response:
        if response.status_code == 416:
            return
        hf_raise_for_status(response)
        # A mirror may send all of it again.
        known = 0 if response.status_code == 206 else start
        for chunk in response.iter_bytes():
            if new := chunk[known:]:
                yield new
            known = max(0, known - len(chunk))
