"""`/api/v1/admin`: for organizers."""

from fastapi import APIRouter

from portal.web.api.admin import endpoints, people, results, running, set_up, test_sets

router = APIRouter(prefix="/admin", tags=["organizers"])
for part in (set_up, running, people, results, endpoints, test_sets):
    router.include_router(part.router)
