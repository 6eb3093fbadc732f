"""Limits the requests of those who are not signed in, by their address."""

from contextlib import suppress
from ipaddress import ip_address, ip_network

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from evaluator.errors import MedVQAError
from portal.context import Portal
from portal.rates import TooOften
from portal.web.refusals import refusal
from portal.web.sign_in import is_loopback, who

# One visit loads a hundred of these.
_PAGE_FILES = ("/assets/", "/static/")


class VisitorLimit:
    def __init__(self, app: ASGIApp, *, portal: Portal) -> None:
        self._app, self._portal = app, portal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        host, portal = (scope.get("client") or ("127.0.0.1",))[0], self._portal
        # From loopback it may be a proxy that hides everyone's address.
        if scope["type"] == "http" and not is_loopback(host) and not scope["path"].startswith(_PAGE_FILES):
            try:
                portal.rates.count(f"{portal.settings.visitor_rate}/minute", "requests", _network(host))
            except TooOften as error:
                if not await run_in_threadpool(self._is_known, Request(scope)):
                    reply = refusal(429, f"{error} Or sign in.")
                    reply.headers["Retry-After"] = "60"
                    await reply(scope, receive, send)
                    return
        await self._app(scope, receive, send)

    def _is_known(self, request: Request) -> bool:
        with suppress(MedVQAError):
            actor = who(self._portal, request)
            return actor.is_runner or actor.user_id is not None
        return False


def _network(host: str) -> str:
    """One household has a whole IPv6 network."""
    with suppress(ValueError):
        address = ip_address(host)
        if address.version == 6:
            return str(getattr(address, "ipv4_mapped", None) or ip_network((address, 64), strict=False))
    return host
