"""`/api/v1`."""

from fastapi import APIRouter

from portal.web.api import accounts, challenge, images, results, submissions


def api_routes() -> APIRouter:
    router = APIRouter(prefix="/api/v1")
    for part in (challenge, results, submissions, accounts, images):
        router.include_router(part.router)
    return router
