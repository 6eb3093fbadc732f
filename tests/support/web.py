"""Calling a portal's web application directly, as any client on the internet can."""

from fastapi.testclient import TestClient

from portal.leaderboard.cache import LeaderboardCache
from portal.queue.leases import DatabaseQueue
from portal.web.app import create_app
from tests.support.servers import runner_key, sign_in


class Site:
    def __init__(self, portal):
        self.leaderboards = LeaderboardCache(portal)
        self.app = create_app(
            portal,
            self.leaderboards,
            DatabaseQueue(portal, portal.files.folder.with_name("inputs")),
            session_secret="canary-session-secret" * 2,
        )
        self.handlers = {fn.api_name: index for index, fn in self.app.state.page.fns.items() if fn.fn}

    def client(self, user=None, *, url="http://127.0.0.1", address="127.0.0.1"):
        client = TestClient(self.app, base_url=url, follow_redirects=False, client=(address, 50000))
        return sign_in(client, user) if user else client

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
