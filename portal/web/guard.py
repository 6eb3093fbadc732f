"""What every request passes before it reaches a route."""

import re
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from portal.web import medvqa015

# Gradio also offers anonymous uploads, a file server, a proxy and a code editor. The pages need only these.
_GRADIO_NEEDED = re.compile(
    r"/gradio_api/(run/predict|info|app_id|startup-events|theme\.css|heartbeat/\w+)/?"
)
_GRADIO_ANY = re.compile(r"/+(gradio_api|monitoring|login|logout)\b.*", re.DOTALL)
# The same for everyone, so a challenge's own web site may read them.
PUBLIC_ROUTES = re.compile(
    r"/(board|entries)/[^/]+|/api/v1/(challenge|ranking|openapi\.json|entries/[^/]+/against/[^/]+"
    r"|tasks/[^/]+/(leaderboard|leaderboard\.csv|entries|releases))"
)
_MOST_BODY_BYTES = 1 << 20
# These check who is asking before they read the body.
_HAS_OWN_LIMIT = re.compile(
    r"/api/v1/(tasks/\d+/run-files|admin/set-up/(files|pictures)|runner/runs/\d+/(progress|complete))"
)


class Guard:
    def __init__(self, app: ASGIApp, *, public_url: str | None, has_old_client: bool = False) -> None:
        self._app, self._public_url, self._has_old_client = app, public_url, has_old_client
        self._for_any_site = CORSMiddleware(
            app, allow_origins=["*"], allow_headers=["If-None-Match"], expose_headers=["ETag"]
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            await PlainTextResponse(refusal[1], refusal[0])(scope, receive, send)
            return

        if scope["type"] == "http" and self._is_another_sites_read(Headers(scope=scope)):
            # A Space's proxy may allow any site to read the reply, so it gets a visitor's.
            scope = {**scope, "headers": [pair for pair in scope["headers"] if pair[0] != b"cookie"]}

        if scope.get("path") == "/":
            # The page's scripts read its address. Gradio would take `page` for one of its own, and fail.
            scope = {**scope, "query_string": b""}

        async def send_unsniffable(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Content-Type-Options"] = "nosniff"
            await send(message)

        app = self._for_any_site if PUBLIC_ROUTES.fullmatch(scope.get("path", "")) else self._app
        await app(scope, receive, send_unsniffable)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        path, headers = scope["path"], Headers(scope=scope)
        is_old = self._has_old_client and medvqa015.ROUTES.fullmatch(path) is not None
        if _GRADIO_ANY.fullmatch(path) and not _GRADIO_NEEDED.fullmatch(path) and not is_old:
            return 404, "Not found."
        if scope["method"] in ("GET", "HEAD") or (
            scope["method"] == "OPTIONS" and PUBLIC_ROUTES.fullmatch(path)
        ):
            return None
        # On a Space the cookie is sent from any site, because the page is framed.
        if self._is_from_another_site(headers):
            return 403, "This request came from another site."
        if "transfer-encoding" in headers:
            return 411, "Send the request with a Content-Length."
        most = medvqa015.MOST_UPLOAD_BYTES if is_old and path.endswith("upload") else _MOST_BODY_BYTES
        if int(headers.get("content-length", 0)) > most and not _HAS_OWN_LIMIT.fullmatch(path):
            return 413, f"A request may have {most:,} bytes."
        return None

    def _is_another_sites_read(self, headers: Headers) -> bool:
        """A link or a frame shows the reply to the user alone."""
        return self._is_from_another_site(headers) and headers.get("sec-fetch-mode") != "navigate"

    def _is_from_another_site(self, headers: Headers) -> bool:
        if site := headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        origin = headers.get("origin")
        return origin not in (None, self._public_url) and urlsplit(origin).netloc != headers.get("host")
