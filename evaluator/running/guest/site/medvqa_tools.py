"""The organizers' tools, for a participant's script. Each `call` or `call_many` is one round of a row."""

from __future__ import annotations

import json
import os
import socket
import sys
from collections.abc import Iterable, Mapping
from typing import Any

_SOCKET = os.environ.get("MEDVQA_TOOLS", "")


def call(index: int, name: str, arguments: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The tool's result for the row with this `index`. After a wrong call it has an "error"."""
    return call_many(index, [(name, {} if arguments is None else arguments)])[0]


def call_many(index: int, calls: Iterable[Any]) -> list[dict[str, Any]]:
    """Each call is a pair of name and arguments, or a dict with those two keys."""
    pairs = [
        (asked.get("name"), asked.get("arguments", {})) if isinstance(asked, Mapping) else tuple(asked)
        for asked in calls
    ]
    reply = _ask({"index": index, "calls": pairs}) if pairs else []
    # An error of the whole round is each call's result.
    return reply if isinstance(reply, list) else [dict(reply) for _ in pairs]


def _ask(request: Mapping[str, Any]) -> Any:
    if not _SOCKET:
        raise RuntimeError(
            "There are no tools here. Run the script with `medvqa validate`, on a task with tools."
        )
    # A connection for each request is safe in threads and in forked workers.
    with socket.socket(socket.AF_UNIX) as line:
        with __import__("medvqa_sockets").address_of(_SOCKET) as address:
            line.connect(address)
        line.sendall(json.dumps(request, default=_plain).encode())
        line.shutdown(socket.SHUT_WR)
        with line.makefile("rb") as reply:
            content = reply.read()
    if not content:
        sys.exit("One of the organizers' tools has failed, so this script is stopped.")
    return json.loads(content)


def _plain(value: Any) -> Any:
    """Numbers of NumPy, pandas and torch."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


_offer: dict[str, Any] = _ask({}) if _SOCKET else {"schemas": [], "steps": 0}
# OpenAI's function schemas, and how many rounds each row has.
schemas: list[dict[str, Any]] = _offer["schemas"]
steps: int = _offer["steps"]
