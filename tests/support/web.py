"""Calling a portal's web application directly, as any client on the internet can."""

import io
import zipfile
from functools import cached_property
from unittest.mock import patch

from fastapi.testclient import TestClient

from portal.leaderboard.cache import LeaderboardCache
from portal.queue.leases import DatabaseQueue
from portal.web.app import create_app, mount_page
from tests.support.servers import runner_key, sign_in

# The last site's included routers, by the identity of the router.
_included = {}


def _share_routes(routes):
    """FastAPI would build them again for each site, in 0.2 s. A route finds its portal in the request."""
    earlier = _included.copy()
    _included.clear()
    for position, route in enumerate(routes):
        if hasattr(route, "original_router"):
            key = id(route.original_router)
            routes[position] = _included[key] = earlier.get(key, route)


class Site:
    """Gradio's page takes half a second to build, so it is mounted only once something needs it."""

    def __init__(self, portal):
        self._portal, self.leaderboards = portal, LeaderboardCache(portal)
        with patch("portal.web.app.mount_page"):
            self._app = create_app(
                portal,
                self.leaderboards,
                DatabaseQueue(portal, portal.files.folder.with_name("inputs")),
                session_secret="canary-session-secret" * 2,
            )
        _share_routes(self._app.routes)
        self._app.mount("/", self._pass_to_page)

    @cached_property
    def app(self):
        self._app.routes.pop()
        mount_page(self._app, self._portal)
        return self._app

    @cached_property
    def handlers(self):
        return {fn.api_name: index for index, fn in self.app.state.page.fns.items() if fn.fn}

    async def _pass_to_page(self, scope, receive, send):
        await self.app.routes[-1].app(scope, receive, send)

    async def _serve(self, scope, receive, send):
        await (self.app if scope["type"] == "lifespan" else self._app)(scope, receive, send)

    def client(self, user=None, *, url="http://127.0.0.1", address="127.0.0.1"):
        client = TestClient(self._serve, base_url=url, follow_redirects=False, client=(address, 50000))
        return sign_in(client, user) if user else client

    def get(self, path, user=None):
        """From the API, once the boards are up to date."""
        self.leaderboards.refresh()
        return self.client(user).get(f"/api/v1/{path}").raise_for_status()

    def post(self, path, **body):
        """As the organizer."""
        return self.client("chair").post(f"/api/v1/{path}", json=body)

    def apply_rescoring(self, driver, **correction):
        """Returns what the organizer saw."""
        self.post("admin/tasks/1/rescoring", **correction).raise_for_status()
        driver.scoring.score_waiting()
        seen = self.get("admin/tasks/1/rescoring", "chair").json()
        self.post("admin/tasks/1/rescoring/apply", seen=seen["digest"]).raise_for_status()
        return seen

    def release(self, task=1, reason=""):
        seen = self.get(f"admin/tasks/{task}/preview", "chair").json()["digest"]
        self.post(f"admin/tasks/{task}/releases", seen=seen, reason=reason).raise_for_status()

    def unzipped(self, name):
        archive = zipfile.ZipFile(io.BytesIO(self.get(f"admin/{name}", "chair").content))
        return {member: archive.read(member).decode("utf-8-sig") for member in archive.namelist()}

    def runner(self):
        client = self.client()
        client.headers["Authorization"] = f"Bearer {runner_key(self.client('chair'))}"
        return client

    def call(self, client, handler, *data):
        return client.post("/gradio_api/run/predict", json={"fn_index": self.handlers[handler], "data": data})

    def routes(self, routes=None, prefix=""):
        """(method, path) of our own routes, or of those given."""
        found = set()
        for route in self.app.routes if routes is None else routes:
            if hasattr(route, "original_router"):
                found |= self.routes(route.original_router.routes, prefix + route.include_context.prefix)
            found |= {
                (method, prefix + route.path) for method in getattr(route, "methods", ()) if method != "HEAD"
            }
        return found
