"""Holds back the reply to a change until the change is in the storage."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from portal.backup.schedule import BackupSchedule
from portal.backup.storage import StorageError
from portal.web.refusals import refusal

# A lost lease or report only makes a job run again.
_NEVER_WAITS = "/api/v1/runner/"
_CHANGES_NOTHING = "/tools/call"
# Ratings come every few seconds for an hour, which would use up the Hub's commits.
_RATINGS = "/api/v1/reviews/"


class Durable:
    def __init__(self, app: ASGIApp, *, backups: BackupSchedule) -> None:
        self._app, self._backups = app, backups

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "")
        # Or any visitor could use up the Hub's commits.
        ends_session = path == "/auth/logout" and "id" in scope["session"]
        is_change = scope.get("method") == "POST" and (path.startswith("/api/v1/") or ends_session)
        is_change = is_change and not path.endswith(_CHANGES_NOTHING)
        is_rating = path.startswith(_RATINGS) and "/images/" in path
        if not is_change or path.startswith(_NEVER_WAITS) or (is_rating and _prefers_speed(scope)):
            await self._app(scope, receive, send)
            return
        held: list[Message] = []

        async def hold(message: Message) -> None:
            held.append(message)

        await self._app(scope, receive, hold)
        try:
            if held[0]["status"] < 400:
                await self._backups.arrival(
                    urgent=not (is_rating or ends_session or path == f"{_RATINGS}saved")
                )
        except StorageError as error:
            await refusal(503, str(error))(scope, receive, send)
            return
        for message in held:
            await send(message)


def _prefers_speed(scope: Scope) -> bool:
    return Headers(scope=scope).get("prefer") == "respond-async"
