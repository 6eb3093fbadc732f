"""The queue, for runners on other machines. Nothing here holds an answer."""

from collections.abc import AsyncIterator
from typing import IO, Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field, ValidationError
from starlette.concurrency import run_in_threadpool

from evaluator.errors import InputError, NotAllowed
from evaluator.kinds.manifest import Manifest
from evaluator.limits import MB
from evaluator.patterns import matching
from evaluator.pipeline import describe_needs
from evaluator.running.job import Claim, Lease, Needs, Outcome, RunnerStatus
from evaluator.running.tools.trajectory import MOST_IMAGE_BYTES, MOST_TEXT_BYTES
from portal.distribution import VERSION
from portal.queue.costs import add_costs
from portal.queue.health import describe_room
from portal.queue.leases import DatabaseQueue
from portal.web.api.calls import Caller, Id, ThisPortal

router = APIRouter(prefix="/runner", tags=["runners"])
# Of the rehearsal and of a shard, in Base64.
_MOST_FOR_TRAJECTORIES = 3 * (MOST_TEXT_BYTES + MOST_IMAGE_BYTES)
_Machine = Annotated[str, Field(max_length=100)]
_Dollars = Annotated[float, Field(ge=0, le=1_000_000)]


class Greeting(BaseModel):
    version: str
    challenge: str
    # The portal's data set on the Hub, which a runner's token must not be able to read.
    storage: str | None
    # The one that participants grant access to.
    hub_account: str | None
    # Whether a runner must bring the hidden media itself.
    lacks_media: bool
    hidden_inputs: list[str]
    needs: Needs
    room: str


class Asking(BaseModel):
    name: Annotated[str, matching(r"[\w.-]{1,80}", "1 to 80 letters, digits, dots and dashes")]
    version: str = ""
    status: RunnerStatus = RunnerStatus()


def _queue(request: Request, actor: Caller) -> DatabaseQueue:
    actor.require_runner()
    queue: DatabaseQueue = request.app.state.queue
    return queue


Queue = Annotated[DatabaseQueue, Depends(_queue)]


def _claim(run: Id, token: str) -> Claim:
    return Claim(run=run, token=token)


_Received = tuple[Outcome, IO[bytes] | None]


async def _report(portal: ThisPortal, queue: Queue, request: Request) -> AsyncIterator[_Received]:
    """One line of JSON, and after it the output if there is one. It is read only once the key is known."""
    limits = [task.limits for task in portal.challenge.config.tasks]
    most = max(task_limits.output_mb * MB + 16 * task_limits.log_kb * 1024 + 2 * MB for task_limits in limits)
    if any(task.tools for task in portal.challenge.config.tasks):
        most += _MOST_FOR_TRAJECTORIES
    if int(request.headers.get("content-length", 0)) > most:
        raise InputError(f"A report may have {most:,} bytes.")
    line, has_output = bytearray(), b""
    with portal.files.receiving() as output:
        async for chunk in request.stream():
            if not has_output:
                head, has_output, chunk = chunk.partition(b"\n")
                line += head
            if chunk:
                await run_in_threadpool(output.write, chunk)
        yield _outcome(line), output if has_output else None


def _outcome(line: bytearray) -> Outcome:
    try:
        return Outcome.model_validate_json(line)
    except ValidationError:
        raise InputError("The report is not one that this version reads.") from None


Claimed = Annotated[Claim, Depends(_claim)]
Report = Annotated[_Received, Depends(_report)]


@router.get("/hello")
def hello(portal: ThisPortal, queue: Queue) -> Greeting:
    return Greeting(
        version=VERSION,
        challenge=portal.challenge.config.name,
        storage=portal.settings.storage_repo,
        hub_account=portal.hub.account,
        lacks_media=queue.lacks_media(),
        hidden_inputs=queue.hidden_checksums,
        needs=describe_needs(portal.challenge),
        room=describe_room(portal),
    )


@router.post("/lease")
def lease(queue: Queue, asking: Asking) -> Lease | None:
    # One that was left running through an upgrade would not keep the private rows apart.
    if asking.version != VERSION:
        raise NotAllowed(f"The portal runs {VERSION}. Install that on the runner, and start it again.")
    return queue.lease(asking.name, asking.status)


@router.post("/runs/{run}/renew")
def renew(queue: Queue, claim: Claimed, script_seconds: Annotated[float, Query(ge=0, le=1e9)] = 0) -> bool:
    """False when the run has ended, or the step was given to another runner."""
    return queue.renew(claim, script_seconds)


@router.post("/runs/{run}/progress")
def progress(queue: Queue, claim: Claimed, report: Report) -> None:
    queue.progress(claim, report[0].progress)


@router.post("/runs/{run}/complete")
def complete(queue: Queue, claim: Claimed, report: Report) -> None:
    """Safe to repeat, and ignored once the lease is lost."""
    queue.complete(claim, *report)


@router.post("/costs")
def post_costs(portal: ThisPortal, queue: Queue, costs: dict[_Machine, _Dollars]) -> float:
    """What each rented machine has cost so far. Returns what all of the portal's have cost."""
    return add_costs(portal, costs)


@router.get("/inputs/{checksum}")
def get_manifest(queue: Queue, checksum: str) -> Manifest:
    return queue.manifest(checksum)


@router.get("/tools/{checksum}")
def get_tools_listing(queue: Queue, checksum: str) -> dict[str, str]:
    """The checksum of each file of a task's tools, by its name."""
    return queue.tools_listing(checksum)


@router.get("/tools/{checksum}/file")
def get_tools_file(queue: Queue, checksum: str, name: str) -> Response:
    return FileResponse(queue.tools_file(checksum, name), headers={"Cache-Control": "no-store"})


@router.get("/media/{name}")
def get_media(queue: Queue, name: str) -> Response:
    return FileResponse(queue.media_file(name), headers={"Cache-Control": "no-store"})
