"""The challenge, and the command that goes with it."""

import json
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field, NonNegativeInt

from evaluator.items import Split
from portal.api_types import Description
from portal.distribution import light_archive, source_archive
from portal.submissions.bundled import example_run
from portal.submissions.description import describe, published_split, sample_of
from portal.submissions.questions import questions_file
from portal.submissions.sample_calls import call_on_sample, tool_schemas
from portal.web.api.calls import Caller, Id, ThisPortal, cacheable, private_file

router = APIRouter(tags=["challenge"])


class SampleCall(BaseModel):
    row: NonNegativeInt = Field(description="Its position in sample.zip, from 0")
    name: str = Field(max_length=64)
    arguments: dict[str, Any] = {}


@router.get("/challenge")
def get_challenge(portal: ThisPortal) -> Description:
    """The tasks, with their metrics and limits."""
    return describe(portal)


@router.get("/tasks/{task}/sample.zip")
def get_sample(portal: ThisPortal, actor: Caller, task: Id) -> Response:
    """The rows that the rehearsal runs on, with their answers and media."""
    return FileResponse(sample_of(portal, actor, task), headers={"Cache-Control": "no-store"})


@router.get("/tasks/{task}/data/{split}.zip")
def get_published(portal: ThisPortal, actor: Caller, task: Id, split: Split) -> Response:
    """The sample or the train split as a script would get it, with its answers."""
    path, name = published_split(portal, actor, task, split), f"task{task}-{split}.zip"
    return FileResponse(path, filename=name, headers={"Cache-Control": "no-store"})


@router.get("/tasks/{task}/questions.zip")
def get_questions(portal: ThisPortal, actor: Caller, task: Id) -> Response:
    """What a run file must answer in the open phase: questions, images and ids, without references."""
    path, name = questions_file(portal, actor, task), f"task{task}-questions.zip"
    return FileResponse(path, filename=name, headers={"Cache-Control": "no-store"})


@router.get("/tasks/{task}/tools")
def get_tools(portal: ThisPortal, task: Id) -> list[dict[str, Any]]:
    """The tools that a run may call, as OpenAI's function schemas."""
    return tool_schemas(portal, task)


@router.post("/tasks/{task}/tools/call")
def post_call(portal: ThisPortal, actor: Caller, task: Id, call: SampleCall) -> Response:
    """A tool's result for a row of the sample. `medvqa validate` calls this."""
    result = call_on_sample(portal, actor, task, position=call.row, name=call.name, arguments=call.arguments)
    # A result may hold NaN, which a script is given too.
    return Response(json.dumps(result), media_type="application/json")


@router.get("/tasks/{task}/example.csv", include_in_schema=False)
def get_example(portal: ThisPortal, task: Id) -> Response:
    return private_file(example_run(portal, task), "text/csv", "run.csv")


@router.get("/medvqa-portal.zip")
def get_source(request: Request) -> Response:
    """This portal's version of the `medvqa` command, for `pip install`."""
    return cacheable(request, source_archive(), "application/zip")


@router.get("/medvqa-client.zip")
def get_light_source(request: Request) -> Response:
    """The same, with only the libraries that a participant needs to validate and submit."""
    return cacheable(request, light_archive(), "application/zip")
