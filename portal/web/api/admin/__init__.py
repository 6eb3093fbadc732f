"""`/api/v1/admin`: for organizers."""

from fastapi import APIRouter

from portal.web.api.admin import people, results, running

router = APIRouter(prefix="/admin", tags=["organizers"])
for part in (running, people, results):
    router.include_router(part.router)
