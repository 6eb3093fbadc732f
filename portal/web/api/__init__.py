"""`/api/v1`."""

from functools import cache

from fastapi import APIRouter

from portal.web.api import accounts, admin, challenge, images, notices, results, runner, submissions, teams


@cache
def api_routes() -> APIRouter:
    router = APIRouter()
    for part in (challenge, results, submissions, accounts, teams, notices, images, admin, runner):
        router.include_router(part.router)
    return router
