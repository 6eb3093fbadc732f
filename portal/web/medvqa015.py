"""`/refresh_page` and `/add_submission`, as the `gradio_client` inside medvqa 0.15 calls them.

Gradio's own upload would keep strangers' files, and its queue would be a second way to every handler. So the
page only announces the two endpoints, and these three routes answer in their place.
"""

import json
import re
from typing import Any
from uuid import uuid4

from fastapi import APIRouter, Request, Response, UploadFile
from gradio.events import api
from pydantic import BaseModel, Field

from evaluator.errors import MedVQAError
from portal.submissions.medvqa015 import DRAFT_DAYS, add_draft
from portal.web.api.calls import ThisPortal

ROUTES = re.compile(r"/gradio_api/(upload|queue/join|queue/data)")
# The second task's file holds every image's features.
MOST_UPLOAD_BYTES = 128 << 20
_MOST_REPLIES_KEPT = 1000
_PONG = "The portal is up."
# The client adds the repo last, so the file need not be parsed.
_REPO = re.compile(rb'"repo_id"\s*:\s*"([^"]{1,200})"')


class _Call(BaseModel):
    data: list[Any] = []
    session_hash: str = Field(max_length=64)


def announce_endpoints() -> None:
    def refresh_page() -> str:
        return _PONG

    def add_submission(file: dict[str, str]) -> str:
        return "Upload the file with gradio_client."

    for endpoint in (refresh_page, add_submission):
        api(endpoint, api_name=endpoint.__name__, api_visibility="public")


def old_client_routes() -> APIRouter:
    router = APIRouter(prefix="/gradio_api", include_in_schema=False)
    replies: dict[str, dict[str, object]] = {}

    @router.post("/upload")
    def upload(files: UploadFile) -> list[str]:
        """What the client takes for the file's path is all that is needed of the file."""
        found = b""
        window = b""
        while chunk := files.file.read(1 << 20):
            window = window[-1000:] + chunk
            found = [found, *_REPO.findall(window)][-1]
        return [f"{found.decode(errors='replace')} {(files.filename or '')[:200]}"]

    @router.post("/queue/join")
    def join(portal: ThisPortal, request: Request, call: _Call) -> dict[str, str]:
        text, event = _PONG, uuid4().hex
        if call.data:
            repo, _, name = str(call.data[0].get("path") if isinstance(call.data[0], dict) else "").partition(
                " "
            )
            try:
                text = (
                    f"NOT SUBMITTED YET. Sign in as {add_draft(portal, file_name=name, repo=repo)} at "
                    f"{portal.settings.url or request.base_url} and confirm this draft on the Submit tab, "
                    f"within {DRAFT_DAYS} days and before the deadline."
                )
            except MedVQAError as error:
                text = f"Refused. {error}"
        completed = {
            "msg": "process_completed",
            "event_id": event,
            "success": True,
            "output": {"data": [text]},
        }
        replies[call.session_hash] = completed
        for session in list(replies)[:-_MOST_REPLIES_KEPT]:
            replies.pop(session, None)
        return {"event_id": event}

    @router.get("/queue/data")
    def stream(session_hash: str) -> Response:
        messages = filter(None, (replies.pop(session_hash, None), {"msg": "close_stream"}))
        return Response(
            "".join(f"data: {json.dumps(message)}\n\n" for message in messages),
            media_type="text/event-stream",
        )

    return router
