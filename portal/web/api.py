"""`/api/v1`."""

import hashlib
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field, TypeAdapter
from starlette.concurrency import run_in_threadpool

from portal.accounts.actors import VISITOR, Actor
from portal.context import Portal
from portal.results.history import SubmissionView, one_submission, own_submissions, run_log
from portal.results.leaderboard import Leaderboard, leaderboard
from portal.submissions.intake import Receipt, submit_repo
from portal.submissions.uploads import check_upload, submit_file
from portal.web.sign_in import who

# SQLite cannot even compare with a larger number.
Id = Annotated[int, Path(ge=0, lt=2**63)]
_BOARD = TypeAdapter(Leaderboard)


class RepoSubmission(BaseModel):
    task: int
    repo: str = Field(description="A repo ID, or a link to the repo")
    revision: str = ""


def api_routes(portal: Portal) -> APIRouter:
    router = APIRouter(prefix="/api/v1")

    def caller(request: Request) -> Actor:
        return who(portal, request)

    Caller = Annotated[Actor, Depends(caller)]

    @router.get("/tasks/{task}/leaderboard", response_model=Leaderboard)
    def get_leaderboard(task: Id, request: Request) -> Response:
        """The public ranking: each team's best entry."""
        body = _BOARD.dump_json(leaderboard(portal, VISITOR, task))
        headers = {"ETag": f'"{hashlib.sha256(body).hexdigest()[:32]}"', "Cache-Control": "no-cache"}
        if headers["ETag"] in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        return Response(body, media_type="application/json", headers=headers)

    @router.post("/submissions")
    def post_submission(actor: Caller, entry: RepoSubmission) -> Receipt:
        """Check a repo, pin its commit and queue it."""
        return submit_repo(portal, actor, task=entry.task, repo=entry.repo, revision=entry.revision)

    @router.post("/tasks/{task}/run-files")
    async def post_run_file(actor: Caller, task: Id, name: str, request: Request) -> Receipt:
        """Submit a run file, sent as the request's body. The extension of `name` says how to read it."""
        check_upload(portal, actor, task=task, size=int(request.headers.get("content-length", 0)))
        content = await request.body()
        return await run_in_threadpool(submit_file, portal, actor, task=task, name=name, content=content)

    @router.get("/submissions")
    def list_submissions(actor: Caller) -> list[SubmissionView]:
        """Your team's submissions, newest first."""
        return own_submissions(portal, actor)

    @router.get("/submissions/{submission}")
    def get_submission(actor: Caller, submission: Id) -> SubmissionView:
        return one_submission(portal, actor, submission)

    @router.get("/runs/{run}/log", response_class=PlainTextResponse)
    def get_log(actor: Caller, run: Id) -> str:
        """The log of the fetch, the install and the rehearsal."""
        return run_log(portal, actor, run)

    @router.get("/runs/{run}/hidden-log", response_class=PlainTextResponse)
    def get_hidden_log(actor: Caller, run: Id) -> str:
        """The log of the hidden run. For organizers."""
        return run_log(portal, actor, run, hidden=True)

    return router
