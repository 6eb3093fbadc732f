"""A request that is repeated under its `Idempotency-Key` gets the first one's reply, and does nothing."""

import asyncio
import hashlib
from collections import OrderedDict

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_MOST_KEPT = 2000


class Repeats:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        # A reply's messages. They are empty if the request was refused, and so may be tried again.
        self._replies: OrderedDict[bytes, asyncio.Future[list[Message]]] = OrderedDict()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        key = _key_of(scope)
        if not key:
            await self._app(scope, receive, send)
            return
        messages: list[Message] = []
        while not messages and key in self._replies:
            messages = await asyncio.shield(self._replies[key])
        for message in messages or await self._answer(key, scope, receive):
            # Outer layers add their headers to what they are sent.
            await send({**message, "headers": list(message["headers"])} if "headers" in message else message)

    async def _answer(self, key: bytes, scope: Scope, receive: Receive) -> list[Message]:
        reply = self._replies[key] = asyncio.get_running_loop().create_future()
        messages: list[Message] = []

        async def hold(message: Message) -> None:
            messages.append(message)

        try:
            await self._app(scope, receive, hold)
        finally:
            has_acted = bool(messages) and messages[0]["status"] < 400
            reply.set_result(messages if has_acted else [])
            if not has_acted:
                self._replies.pop(key, None)
            while len(self._replies) > _MOST_KEPT:
                self._replies.popitem(last=False)
        return messages


def _key_of(scope: Scope) -> bytes | None:
    """It includes who is asking, so that nobody gets another's reply."""
    if scope.get("method") != "POST" or not scope["path"].startswith("/api/v1/"):
        return None
    headers = Headers(scope=scope)
    if "idempotency-key" not in headers:
        return None
    caller = headers.get("authorization"), scope["session"].get("id")
    facts = caller, scope["path"], scope["query_string"], headers["idempotency-key"]
    return hashlib.sha256(repr(facts).encode()).digest()
