"""A script's way to the tools: a Unix socket that takes one request of JSON on each connection."""

import json
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from evaluator.running.sandboxes.listening import listen_at
from evaluator.running.tools.rounds import Rounds

MOST_REQUEST_BYTES = 32 * 1024
# Further connections wait their turn.
_THREADS = 8
_NOT_A_REQUEST = {"error": "That is not a call. Use call or call_many of medvqa_tools."}


class ToolServer:
    """`on_failure` gets whatever a round raises. From then on, no request is answered."""

    def __init__(self, path: Path, rounds: Rounds, on_failure: Callable[[Exception], None]) -> None:
        self._path, self._rounds, self._on_failure = path, rounds, on_failure
        self._threads = [threading.Thread(target=self._serve, daemon=True) for _ in range(_THREADS)]
        self._is_open = True

    def __enter__(self) -> Self:
        self._listener = listen_at(self._path, backlog=1024)
        # Not on every system does a closed listener wake its threads.
        self._listener.settimeout(0.2)
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_open = False
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        self._listener.close()

    def _serve(self) -> None:
        while self._is_open:
            with suppress(OSError):
                client, _ = self._listener.accept()
                with client:
                    client.settimeout(60)
                    self._answer(client)

    def _answer(self, client: socket.socket) -> None:
        request = b""
        while chunk := client.recv(1 << 16):
            request = (request + chunk)[: MOST_REQUEST_BYTES + 1]
        if not self._is_open:
            return
        try:
            reply = self._reply(request)
        except Exception as error:
            self._is_open = False
            self._on_failure(error)
            return
        client.sendall(json.dumps(reply).encode())

    def _reply(self, request: bytes) -> Any:
        if len(request) > MOST_REQUEST_BYTES:
            return {"error": f"A round's calls may have {MOST_REQUEST_BYTES:,} bytes together."}
        try:
            asked = json.loads(request)
        except (ValueError, RecursionError):
            return _NOT_A_REQUEST
        if asked == {}:
            return {"schemas": self._rounds.schemas, "steps": self._rounds.steps}
        match asked:
            case {"index": index, "calls": [*calls]} if calls and all(map(_is_pair, calls)):
                return self._rounds.take(index, calls)
        return _NOT_A_REQUEST


def _is_pair(call: object) -> bool:
    return isinstance(call, list) and len(call) == 2
