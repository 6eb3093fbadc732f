"""Sign-in with Hugging Face. Gradio's own button would make every visitor the host outside a Space."""

import ipaddress
import logging
import re
from functools import partial
from typing import Annotated

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import APIRouter, Form, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from joserfc.errors import JoseError
from starlette.concurrency import run_in_threadpool

from evaluator.demo.build import TRY_OUT_USER
from evaluator.messages import Message, OnServer
from portal.accounts.actors import (
    TRY_OUT_ORGANIZER,
    TRY_OUT_PREFIX,
    USER_NAME,
    VISITOR,
    Actor,
    sign_in,
)
from portal.accounts.keys import KEY_PREFIX, actor_by_key
from portal.accounts.sessions import actor_by_session, end_session, new_session
from portal.context import Portal
from portal.web.refusals import problem_page
from portal.web.rendering import render

_WRITING_ROLES = ("admin", "write")
# It is kept in the cookie.
_MOST_QUERY_CHARACTERS = 500


def who(portal: Portal, request: Request) -> Actor:
    key = request.headers.get("authorization", "").removeprefix("Bearer ")
    actor = (
        actor_by_key(portal, key) if key.startswith(KEY_PREFIX) else actor_by_session(portal, request.session)
    )
    if actor.user_id:
        portal.rates.count("1200/minute", "requests", actor.user_id)
    return VISITOR if actor.sub.startswith(TRY_OUT_PREFIX) and not may_try_out(portal, request) else actor


def may_try_out(portal: Portal, request: Request) -> bool:
    """A proxy or a rebound host name would also arrive from loopback, so both are turned away."""
    is_proxied = any(name.startswith(("x-forwarded-", "forwarded", "x-real-ip")) for name in request.headers)
    hosts = (request.client.host if request.client else "", request.url.hostname or "")
    return portal.mode.try_out and not is_proxied and all(map(is_loopback, hosts))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def sign_in_routes(portal: Portal) -> APIRouter:
    router, settings = APIRouter(prefix="/auth", include_in_schema=False), portal.settings
    provider = OAuth().register(
        "hub",
        client_id=settings.oauth_client_id,
        client_secret=settings.oauth_client_secret and settings.oauth_client_secret.get_secret_value(),
        server_metadata_url=f"{settings.openid_provider_url.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": "openid profile read-memberships",
            "code_challenge_method": "S256",
            # Each call makes a client, which would stall every request while it loads the certificates.
            "verify": httpx2.create_ssl_context(),
        },
    )

    problem = partial(problem_page, portal)

    @router.get("/login")
    async def login(request: Request) -> Response:
        if not settings.oauth_client_id:
            return problem(
                503,
                Message(
                    "Sign-in is not set up. ",
                    OnServer(
                        "Set OAUTH_CLIENT_ID and its secret. "
                        "To practise without, run: medvqa serve DIR --rehearsal"
                    ),
                ),
            )
        base = settings.url or str(request.base_url).rstrip("/")
        _remember_address(request)
        try:
            return await provider.authorize_redirect(request, f"{base}/auth/callback")
        except httpx2.HTTPError:
            return problem(502, "Hugging Face is not answering. Try again in a minute.")

    @router.get("/callback")
    async def callback(request: Request) -> Response:
        try:
            profile = await provider.userinfo(token=await provider.authorize_access_token(request))
        except (AuthlibBaseError, JoseError, httpx2.HTTPError) as error:
            logging.getLogger(__name__).warning("A sign-in failed: %s", type(error).__name__)
            return problem(400, "The sign-in was cancelled, or took too long. Please sign in again.")
        orgs = [
            org["preferred_username"]
            for org in profile.get("orgs", ())
            if org.get("roleInOrg") in _WRITING_ROLES
        ]
        sub, name = profile["sub"], profile["preferred_username"]
        await run_in_threadpool(sign_in, portal, sub=sub, name=name, writable_orgs=orgs)
        return _begin_session(portal, request, sub)

    @router.post("/logout")
    def logout(request: Request) -> Response:
        end_session(portal, request.session)
        request.session.clear()
        return RedirectResponse("/", 303)

    @router.get("/try-out")
    def try_out_form(request: Request) -> Response:
        if not may_try_out(portal, request):
            return problem(
                404, "Try-out accounts exist only in the demo and in a practice, on their own machine."
            )
        _remember_address(request)
        config = portal.challenge.config
        return HTMLResponse(
            render("try_out.html", config=config, user=TRY_OUT_USER, organizer=TRY_OUT_ORGANIZER)
        )

    @router.post("/try-out")
    def try_out(request: Request, name: Annotated[str, Form()] = "") -> Response:
        if not may_try_out(portal, request):
            return try_out_form(request)
        name = name.strip()
        if not re.fullmatch(USER_NAME, name):
            return problem(400, "A user name has only letters, digits, dots, dashes and underscores.")
        sign_in(portal, sub=TRY_OUT_PREFIX + name.lower(), name=name)
        return _begin_session(portal, request, TRY_OUT_PREFIX + name.lower())

    return router


def _remember_address(request: Request) -> None:
    """Only its query, so that the way back cannot lead to another site."""
    address = request.headers.get("referer", "").removeprefix(str(request.base_url))
    request.session["query"] = address[:_MOST_QUERY_CHARACTERS] if address.startswith("?") else ""


def _begin_session(portal: Portal, request: Request, sub: str) -> Response:
    query = request.session.get("query", "")
    # The provider's token is not kept: nothing is ever done in the user's name.
    request.session.clear()
    request.session.update(new_session(portal, sub))
    return RedirectResponse(f"/{query}", 303)
