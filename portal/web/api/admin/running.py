"""The rules, the queue and the submissions."""

from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from portal.accounts.audit import AuditLine, audit_log
from portal.api_types import SubmissionView
from portal.exports.predictions import predictions_file
from portal.notices.announcements import announce, remove_announcement
from portal.queue.health import Health, health
from portal.queue.pausing import pause
from portal.setting_up.rule_edits import edit_rules
from portal.submissions.history import all_submissions
from portal.submissions.reruns import accept_commit, refund, rerun
from portal.web.api.calls import AfterRelease, Caller, Id, ThisPortal, private_file

router = APIRouter()


class Value(AfterRelease):
    value: Any = Field(description="As in challenge.toml, where it is saved")


class Announcement(BaseModel):
    text: str = Field(max_length=1000)


class Pause(BaseModel):
    is_paused: bool


@router.post("/rules/{part}")
def post_rules(portal: ThisPortal, actor: Caller, part: str, given: Value) -> None:
    """Edit `about`, `shared_models`, `registration`, `phases`, `hands_out_questions` or `quota-N`."""
    edit_rules(portal, actor, part, given.value, after_release=given.after_release)


@router.post("/announcement")
def post_announcement(portal: ThisPortal, actor: Caller, announcement: Announcement) -> None:
    announce(portal, actor, announcement.text)


@router.post("/announcements/{announcement}/remove")
def post_announcement_removal(portal: ThisPortal, actor: Caller, announcement: Id) -> None:
    remove_announcement(portal, actor, announcement)


@router.post("/pause")
def post_pause(portal: ThisPortal, actor: Caller, given: Pause) -> None:
    pause(portal, actor, is_paused=given.is_paused)


@router.get("/health")
def get_health(portal: ThisPortal, actor: Caller) -> Health:
    return health(portal, actor)


@router.get("/submissions")
def search_submissions(portal: ThisPortal, actor: Caller, search: str = "") -> list[SubmissionView]:
    return all_submissions(portal, actor, search)


@router.post("/submissions/{submission}/rerun")
def post_rerun(portal: ThisPortal, actor: Caller, submission: Id) -> None:
    rerun(portal, actor, submission)


@router.post("/submissions/{submission}/accept")
def post_accept(portal: ThisPortal, actor: Caller, submission: Id) -> None:
    """Run a commit that was chosen by its date, since the Hub was down until after the deadline."""
    accept_commit(portal, actor, submission)


@router.post("/submissions/{submission}/refund")
def post_refund(portal: ThisPortal, actor: Caller, submission: Id) -> None:
    refund(portal, actor, submission)


@router.get("/runs/{run}/predictions")
def get_predictions(portal: ThisPortal, actor: Caller, run: Id) -> Response:
    """A CSV file with each item's score, or a zip file of generated images."""
    content = predictions_file(portal, actor, run)
    if isinstance(content, bytes):
        return private_file(content, "text/csv", f"run-{run}.csv")
    return private_file(content, "application/zip", f"run-{run}.zip")


@router.get("/audit-log")
def get_audit_log(portal: ThisPortal, actor: Caller) -> list[AuditLine]:
    return audit_log(portal, actor)
