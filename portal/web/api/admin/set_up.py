"""Making the challenge: its file, its pages and its splits."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from evaluator.challenge.config import FILE_NAME
from evaluator.challenge.rules import Page
from evaluator.errors import InputError
from portal.accounts.actors import Actor
from portal.reviews.references import picture_from
from portal.setting_up import description, imports, pages, uploads
from portal.setting_up.checklist import missing, missing_on_server
from portal.setting_up.clock import skip_ahead
from portal.setting_up.task_edits import TaskEdit
from portal.web.api.calls import Caller, Done, Id, ThisPortal, private_file
from portal.web.wording import worded

router = APIRouter()
Size = Annotated[int, Query(ge=0, lt=2**50)]


class Name(BaseModel):
    name: str = Field(max_length=200)


class Number(BaseModel):
    number: int


class Text(BaseModel):
    text: str
    seen: str = Field(description="The ETag of the file as it was fetched")


class Pages(BaseModel):
    pages: list[Page] = Field([], max_length=20)


@router.get("/set-up/missing")
def get_missing(portal: ThisPortal, actor: Caller) -> list[str]:
    """What is still to do before the launch."""
    return [*missing(portal, actor), *missing_on_server(portal, actor)]


@router.get("/set-up/challenge.toml")
def get_file(portal: ThisPortal, actor: Caller) -> Response:
    text = description.file_text(portal, actor)
    response = private_file(text.encode(), "application/toml", FILE_NAME)
    response.headers["ETag"] = f'"{description.digest_of(text)}"'
    return response


@router.post("/set-up/challenge.toml")
def post_file(portal: ThisPortal, actor: Caller, new: Text) -> None:
    description.replace_text(portal, actor, new.text, seen=new.seen.strip('"'))


@router.post("/set-up/preset")
def post_preset(portal: ThisPortal, actor: Caller, preset: Name) -> None:
    description.start_from(portal, actor, preset.name)


@router.post("/set-up/name")
def post_name(portal: ThisPortal, actor: Caller, new: Name) -> None:
    description.rename(portal, actor, new.name)


@router.post("/set-up/task")
def post_task(portal: ThisPortal, actor: Caller, edit: TaskEdit) -> None:
    description.edit_task(portal, actor, edit)


@router.post("/set-up/task/remove")
def post_task_removal(portal: ThisPortal, actor: Caller, task: Number) -> None:
    """Only one without submissions."""
    description.remove_task(portal, actor, task.number)


@router.post("/set-up/pages")
def post_pages(portal: ThisPortal, actor: Caller, new: Pages) -> None:
    pages.set_pages(portal, actor, new.pages)


@router.post("/set-up/pictures")
async def post_picture(portal: ThisPortal, actor: Caller, name: str, request: Request) -> Done:
    """A picture for the pages, as the request's body."""
    content = await _body(actor, request, pages.MOST_PICTURE_BYTES)
    if not content:
        raise InputError("The file is empty.")
    name = await run_in_threadpool(pages.set_picture, portal, actor, name, content)
    return Done(message=f"Show it in a page with ![what it shows]({name})")


@router.post("/set-up/pictures/remove")
def post_picture_removal(portal: ThisPortal, actor: Caller, picture: Name) -> None:
    pages.set_picture(portal, actor, picture.name, b"")


@router.post("/set-up/files")
async def post_part(
    portal: ThisPortal,
    actor: Caller,
    request: Request,
    name: str,
    size: Size,
    offset: Size = 0,
    stamp: str = "",
) -> int:
    """A part of a table, an image or an archive, as the body. Returns how many bytes have arrived in all."""
    part = await _body(actor, request, uploads.MOST_PART_BYTES)
    return await run_in_threadpool(
        uploads.receive, portal, actor, name=name, size=size, stamp=stamp, offset=offset, part=part
    )


@router.post("/set-up/files/remove")
def post_files_removal(portal: ThisPortal, actor: Caller) -> None:
    uploads.remove_uploads(portal, actor)


@router.post("/set-up/columns")
def post_columns(portal: ThisPortal, actor: Caller, choice: imports.Choice) -> None:
    imports.read_header(portal, actor, choice)


@router.post("/set-up/import")
def post_import(portal: ThisPortal, actor: Caller, order: imports.Order) -> None:
    """Import in the background. No split changes until that is applied."""
    imports.start_import(portal, actor, order)


@router.get("/set-up/import", response_model_exclude={"staged": {"files"}})
def get_import(portal: ThisPortal, actor: Caller) -> imports.Progress:
    """Its messages speak of Set-up's choices, which are this API's too."""
    state = imports.progress(portal, actor)
    staged = state.staged and replace(state.staged, notes=list(map(worded, state.staged.notes)))
    return replace(state, problem=worded(state.problem), staged=staged)


@router.get("/set-up/import/{row}.png")
def get_staged_image(portal: ThisPortal, actor: Caller, row: Id) -> Response:
    return private_file(picture_from(portal, imports.staged_images(portal, actor, row)), "image/png")


@router.post("/set-up/import/apply")
def post_import_apply(portal: ThisPortal, actor: Caller) -> None:
    imports.apply_import(portal, actor)


@router.post("/set-up/import/discard")
def post_import_discard(portal: ThisPortal, actor: Caller) -> None:
    imports.discard_import(portal, actor)


@router.post("/clock")
def post_clock(portal: ThisPortal, actor: Caller) -> Done:
    """In a practice, skip to just after the next opening or deadline."""
    return Done(message=skip_ahead(portal, actor))


async def _body(actor: Actor, request: Request, most: int) -> bytes:
    actor.require_organizer()
    if int(request.headers.get("content-length", 0)) > most:
        raise InputError(f"This may have {most >> 20} MB.")
    return await request.body()
