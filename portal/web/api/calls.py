"""What every route is given, and the kinds of reply that several make."""

import hashlib
from typing import Annotated

from fastapi import Depends, Path, Request, Response

from portal.accounts.actors import Actor
from portal.context import Portal
from portal.web.sign_in import who


async def _portal(request: Request) -> Portal:
    portal: Portal = request.app.state.portal
    return portal


def _caller(request: Request) -> Actor:
    return who(request.app.state.portal, request)


Here = Annotated[Portal, Depends(_portal)]
Caller = Annotated[Actor, Depends(_caller)]
# SQLite cannot even compare with a larger number.
Id = Annotated[int, Path(ge=0, lt=2**63)]


def private_file(content: bytes, media_type: str, name: str = "") -> Response:
    """`name` makes it a download. It is never a user's text."""
    download = {"Content-Disposition": f'attachment; filename="{name}"'} if name else {}
    return Response(content, media_type=media_type, headers={"Cache-Control": "no-store", **download})


def cacheable(request: Request, content: bytes, media_type: str) -> Response:
    headers = {"ETag": f'"{hashlib.sha256(content).hexdigest()[:32]}"', "Cache-Control": "no-cache"}
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, media_type=media_type, headers=headers)
