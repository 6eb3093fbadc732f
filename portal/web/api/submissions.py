"""Submitting, and following a submission."""

from dataclasses import replace
from typing import Annotated, Self

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from pydantic import BaseModel, Field, model_validator
from starlette.concurrency import run_in_threadpool

from portal.accounts.actors import Actor
from portal.api_types import Receipt, SubmissionView
from portal.context import Portal
from portal.entrants.hub_model import HubModel
from portal.leaderboard.finals import own_finals
from portal.scoring.trajectories import trajectory_lines
from portal.submissions.admission import Allowance, allowance
from portal.submissions.changes import Change, cancel, change_entry
from portal.submissions.history import one_submission, own_submissions, run_log
from portal.submissions.intake import submit_repo
from portal.submissions.medvqa015 import DraftView, confirm_draft, discard_draft, own_drafts
from portal.submissions.uploads import check_upload, submit_file
from portal.web.api.calls import Caller, Id, ThisPortal

router = APIRouter(tags=["submissions"])


class Consent(BaseModel):
    again: bool = Field(
        False,
        description="Run a commit whose last run failed and used a run. Without it that is refused, with "
        "status 409 and the reason failed_before",
    )


class RepoSubmission(Consent):
    task: int
    repo: str = Field("", description="A repo ID, or a link to the repo")
    model: str = Field("", description="In place of repo: a model, which the task's own prompt is put to")
    revision: str = ""
    baseline: str = Field("", description="For organizers: enter it as a baseline of this name")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if len({"repo", "model"} & self.model_fields_set) != 1:
            raise ValueError("give either repo or model")
        return self


@router.post("/submissions")
def post_submission(portal: ThisPortal, actor: Caller, entry: RepoSubmission) -> Receipt:
    """Check a repo, pin its commit and queue it."""
    return submit_repo(
        portal,
        actor,
        task=entry.task,
        repo=entry.repo or entry.model,
        source=HubModel.source if entry.model else "",
        revision=entry.revision,
        baseline=entry.baseline,
        again=entry.again,
    )


@router.post("/tasks/{task}/run-files")
async def post_run_file(
    portal: ThisPortal, actor: Caller, task: Id, name: str, request: Request, baseline: str = ""
) -> Receipt:
    """Submit a run file, sent as the request's body. The extension of `name` says how to read it."""
    size = int(request.headers.get("content-length", 0))
    await run_in_threadpool(check_upload, portal, actor, task=task, size=size, baseline=baseline)
    content = await request.body()
    return await run_in_threadpool(
        submit_file, portal, actor, task=task, name=name, content=content, baseline=baseline
    )


@router.get("/submissions")
def list_submissions(
    portal: ThisPortal, actor: Caller, before: Annotated[int, Query(ge=0, lt=2**63)] = 0
) -> list[SubmissionView]:
    """Your team's submissions, newest first, 100 at a time."""
    return _with_best(portal, actor, own_submissions(portal, actor, before=before))


@router.get("/submissions/{submission}")
def get_submission(portal: ThisPortal, actor: Caller, submission: Id) -> SubmissionView:
    return _with_best(portal, actor, [one_submission(portal, actor, submission)])[0]


def _with_best(portal: Portal, actor: Actor, views: list[SubmissionView]) -> list[SubmissionView]:
    # Whoever follows a run asks every second, and until it has scores this costs nothing.
    finals = own_finals(portal, actor) if any(view.scores for view in views) else set()
    return [replace(view, is_final_as_best=view.id in finals and not view.is_final) for view in views]


@router.post("/submissions/{submission}")
def post_change(portal: ThisPortal, actor: Caller, submission: Id, change: Change) -> None:
    """Describe a submission, withdraw it, or choose it as a final one."""
    change_entry(portal, actor, submission, change)


@router.post("/submissions/{submission}/cancel")
def post_cancel(portal: ThisPortal, actor: Caller, submission: Id) -> None:
    cancel(portal, actor, submission)


@router.get("/tasks/{task}/allowance")
def get_allowance(portal: ThisPortal, actor: Caller, task: Id) -> Allowance:
    """What your team has used of its quota."""
    return allowance(portal, actor, task)


@router.get("/runs/{run}/log", response_class=PlainTextResponse)
def get_log(portal: ThisPortal, actor: Caller, run: Id) -> str:
    """The log of the fetch, the install and the rehearsal."""
    return run_log(portal, actor, run)


@router.get("/runs/{run}/hidden-log", response_class=PlainTextResponse)
def get_hidden_log(portal: ThisPortal, actor: Caller, run: Id) -> str:
    """The log of the hidden run. For organizers."""
    return run_log(portal, actor, run, hidden=True)


@router.get("/drafts")
def list_drafts(portal: ThisPortal, actor: Caller) -> list[DraftView]:
    """What the old client has uploaded in your name."""
    return own_drafts(portal, actor)


@router.post("/drafts/{draft}/confirm")
def confirm(portal: ThisPortal, actor: Caller, draft: Id, consent: Consent | None = None) -> Receipt:
    return confirm_draft(portal, actor, draft, again=bool(consent and consent.again))


@router.post("/drafts/{draft}/discard")
def discard(portal: ThisPortal, actor: Caller, draft: Id) -> None:
    discard_draft(portal, actor, draft)


@router.get("/runs/{run}/trajectory")
def get_trajectory(portal: ThisPortal, actor: Caller, run: Id) -> Response:
    """The rehearsal's calls of tools, as a line of JSON for each row."""
    return StreamingResponse(
        trajectory_lines(portal, actor, run, hidden=False), media_type="application/jsonl"
    )


@router.get("/runs/{run}/hidden-trajectory")
def get_hidden_trajectory(portal: ThisPortal, actor: Caller, run: Id) -> Response:
    """Those on the hidden rows. For organizers."""
    return StreamingResponse(
        trajectory_lines(portal, actor, run, hidden=True), media_type="application/jsonl"
    )
