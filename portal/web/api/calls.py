"""What every route is given, and the kinds of reply that several make."""

import asyncio
import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO, Annotated

from fastapi import Depends, Path, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from portal.accounts.actors import Actor
from portal.context import Portal
from portal.leaderboard.cache import LeaderboardCache
from portal.leaderboard.public import PublicResults
from portal.web.sign_in import who

_MOST_KEPT = 100
_MAKERS = ThreadPoolExecutor(2)


async def _portal(request: Request) -> Portal:
    portal: Portal = request.app.state.portal
    return portal


async def _boards(request: Request) -> LeaderboardCache:
    leaderboards: LeaderboardCache = request.app.state.leaderboards
    return leaderboards


def _caller(request: Request) -> Actor:
    return who(request.app.state.portal, request)


ThisPortal = Annotated[Portal, Depends(_portal)]
Leaderboards = Annotated[LeaderboardCache, Depends(_boards)]
Caller = Annotated[Actor, Depends(_caller)]
# SQLite cannot even compare with a larger number.
Id = Annotated[int, Path(ge=0, lt=2**63)]


class AfterRelease(BaseModel):
    after_release: bool = Field(
        False,
        description="Open a phase again whose results are released. Without it that is refused, with status "
        "409 and the reason released",
    )


class Done(BaseModel):
    message: str


def private_file(content: bytes | IO[bytes], media_type: str, name: str = "") -> Response:
    """`name` makes it a download. It is never a user's text."""
    download = {"Content-Disposition": f'attachment; filename="{name}"'} if name else {}
    headers = {"Cache-Control": "no-store", **download}
    if isinstance(content, bytes):
        return Response(content, media_type=media_type, headers=headers)
    return StreamingResponse(_chunks(content), media_type=media_type, headers=headers)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, 1 << 20), b"")


def cacheable(request: Request, content: bytes, media_type: str, etag: str = "") -> Response:
    headers = {"ETag": etag or _etag(content), "Cache-Control": "no-cache"}
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, media_type=media_type, headers=headers)


async def made_once(
    request: Request, results: PublicResults, key: object, make: Callable[[], bytes], media_type: str
) -> Response:
    """For what depends on nothing but the results and the key."""
    # All who ask meanwhile wait for the first, or each new score would have every reader render the page.
    making = results.made.get(key)
    if not making:
        # Searches are keys too, and there is no end to them.
        if len(results.made) >= _MOST_KEPT:
            results.made.clear()
        making = results.made[key] = _MAKERS.submit(lambda: ((content := make()), _etag(content)))
    try:
        made = making.result() if making.done() else await asyncio.shield(asyncio.wrap_future(making))
    except Exception:
        results.made.pop(key, None)
        raise
    return cacheable(request, made[0], media_type, made[1])


def _etag(content: bytes) -> str:
    return f'"{hashlib.sha256(content).hexdigest()[:32]}"'
