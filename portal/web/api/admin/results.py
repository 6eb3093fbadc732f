"""Rescoring, releasing and exporting."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from portal.exports.report import write_report
from portal.exports.tables import export
from portal.leaderboard.carrying import carry_over
from portal.leaderboard.final_runs import rerun_finals
from portal.leaderboard.moves import Rescoring, rescoring
from portal.leaderboard.releases import Preview
from portal.leaderboard.reported import import_reported, remove_reported
from portal.scoring.folders import verdicts_file
from portal.scoring.refusals import rate_answer
from portal.scoring.rescoring import apply_rescoring, discard_rescoring, rerun_unscorable, start_rescoring
from portal.web.api.calls import Caller, Done, Id, Leaderboards, ThisPortal, private_file
from portal.web.archive import write_archive

router = APIRouter()


class NewCorrection(BaseModel):
    key: str = Field("", description="Empty scores everything again on the references as they are")
    references: list[str] = Field([], max_length=100)
    phase: str = Field("", description="Where several phases have a question with this key")


class Seen(BaseModel):
    seen: str = Field(description="The preview's digest")


class Verdict(BaseModel):
    metric: str
    answer: str = Field(description="Its id, as the form in Admin → Queue has it")
    score: int


class Carried(BaseModel):
    phase: str
    submissions: list[Annotated[int, Field(gt=0, lt=2**63)]] = Field(
        [], max_length=1000, description="By default the final submissions of the phases before it"
    )


class NewRelease(Seen):
    reason: str = Field("", max_length=1000)
    phase: str = Field("", description="By default the last that counts")


@router.post("/tasks/{task}/rescoring")
def post_rescoring(portal: ThisPortal, actor: Caller, task: Id, correction: NewCorrection) -> None:
    """Score every submission again in the background. Nothing changes until that is applied."""
    key = correction.key.strip()
    references = {key: correction.references} if key or correction.references else {}
    start_rescoring(portal, actor, task, references, correction.phase)


@router.get("/tasks/{task}/rescoring")
def get_rescoring(portal: ThisPortal, actor: Caller, task: Id) -> Rescoring | None:
    return rescoring(portal, actor, task)


@router.post("/tasks/{task}/rescoring/apply")
def post_apply(portal: ThisPortal, actor: Caller, task: Id, preview: Seen) -> None:
    apply_rescoring(portal, actor, task, seen=preview.seen)


@router.post("/tasks/{task}/rescoring/discard")
def post_discard(portal: ThisPortal, actor: Caller, task: Id) -> None:
    discard_rescoring(portal, actor, task)


@router.post("/tasks/{task}/rerun-outdated")
def post_rerun_outdated(portal: ThisPortal, actor: Caller, task: Id) -> Done:
    """Run again, free of quota, the submissions that were not asked the public rows as they are now."""
    return Done(message=rerun_unscorable(portal, actor, task))


@router.post("/tasks/{task}/rerun-finals")
def post_rerun_finals(portal: ThisPortal, actor: Caller, task: Id, phase: str = "") -> Done:
    """Try again the final submissions that have no score on the final split."""
    return Done(message=rerun_finals(portal, actor, task, phase))


@router.post("/tasks/{task}/carry-over")
def post_carry_over(portal: ThisPortal, actor: Caller, task: Id, carried: Carried) -> Done:
    """Run submissions on another phase's rows, at no cost to their teams."""
    return Done(message=carry_over(portal, actor, task, phase=carried.phase, numbers=carried.submissions))


@router.get("/tasks/{task}/preview")
def get_preview(leaderboards: Leaderboards, actor: Caller, task: Id, phase: str = "") -> Preview:
    """The final ranking, as a release would freeze it."""
    return leaderboards.preview(actor, task, phase)


@router.post("/tasks/{task}/releases")
def post_release(leaderboards: Leaderboards, actor: Caller, task: Id, new: NewRelease) -> Done:
    number = leaderboards.release(actor, task, seen=new.seen, reason=new.reason, phase=new.phase)
    return Done(message=f"Release {number} is public.")


@router.get("/tasks/{task}/verdicts.csv")
def get_verdicts(portal: ThisPortal, actor: Caller, task: Id) -> Response:
    """What the task's judges have said of each answer, and why."""
    return private_file(verdicts_file(portal, actor, task), "text/csv", f"verdicts-{task}.csv")


@router.post("/tasks/{task}/verdicts")
def post_verdict(portal: ThisPortal, actor: Caller, task: Id, given: Verdict) -> Done:
    """Rate an answer on which a judge gave no verdict. The runs that were held for it go on."""
    rate_answer(portal, actor, task, metric=given.metric, answer=given.answer, score=given.score)
    return Done(message="It is rated.")


@router.get("/export.zip")
def get_export(
    portal: ThisPortal, leaderboards: Leaderboards, actor: Caller, sealed: bool = False
) -> Response:
    """With `sealed`, it holds private scores that have not been released."""
    return private_file(export(portal, leaderboards, actor, sealed=sealed), "application/zip", "export.zip")


@router.get("/report.zip")
def get_report(portal: ThisPortal, leaderboards: Leaderboards, actor: Caller) -> Response:
    """The overview paper's figures and tables."""
    return private_file(write_report(portal, leaderboards, actor), "application/zip", "report.zip")


@router.get("/archive.zip")
def get_archive(portal: ThisPortal, leaderboards: Leaderboards, actor: Caller) -> Response:
    """The challenge as static pages."""
    return private_file(write_archive(portal, leaderboards, actor), "application/zip", "archive.zip")


@router.post("/tasks/{task}/reported")
async def post_reported(
    portal: ThisPortal,
    actor: Caller,
    task: Id,
    name: str,
    request: Request,
    columns: str = "",
    percent: bool = False,
    rows: Annotated[int, Query(ge=0, le=10**9, description="How many questions the figures are of")] = 0,
) -> Done:
    """Import published results from the table in the request's body."""
    content = await request.body()
    message = await run_in_threadpool(
        import_reported,
        portal,
        actor,
        task,
        name=name,
        content=content,
        columns=columns,
        percent=percent,
        of_rows=rows,
    )
    return Done(message=message)


@router.post("/tasks/{task}/reported/remove")
def post_removal(portal: ThisPortal, actor: Caller, task: Id) -> None:
    remove_reported(portal, actor, task)
