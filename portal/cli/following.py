"""Telling how a submission is getting on."""

import json
import sys
import time

import typer
from pydantic import TypeAdapter

from portal.api_types import Receipt, State, SubmissionView
from portal.cli.progress import LogPrinter
from portal.client.api import Client, Unreachable

_POLL_SECONDS = 1


def acknowledge(client: Client, receipt: Receipt, *, wait: bool, as_json: bool = False) -> None:
    number = receipt.submission
    words = "Accepted as" if receipt.is_new_run else "Nothing was added: this is already"
    print(f"{words} submission {number}. Follow it with: medvqa status {number} --wait", file=sys.stderr)
    if wait:
        follow(client, number, as_json=as_json)
    elif as_json:
        print(json.dumps(as_data(receipt)))


def follow(client: Client, number: int, *, as_json: bool = False) -> None:
    """Until it has ended, even across a restart of the portal. Exits with 1 unless it was scored."""
    log, said = LogPrinter(), ""
    while True:
        try:
            submission = client.submission(number)
            run = submission.runs[-1]
            log(client.log(run))
            if not run.is_open:
                break
            now = summary(submission)
        except Unreachable as error:
            now = f"{error} Still waiting."
        if now != said:
            said = now
            print(said, file=sys.stderr)
        time.sleep(_POLL_SECONDS)
    print(json.dumps(as_data(submission)) if as_json else summary(submission))
    if run.state != State.SCORED:
        raise typer.Exit(1)


def as_data(reply: Receipt | SubmissionView) -> object:
    """As the API gave it."""
    return TypeAdapter(type(reply)).dump_python(reply, mode="json")


def summary(submission: SubmissionView) -> str:
    run = submission.runs[-1]
    scores = ", ".join(f"{name} {value:.4f}" for name, value in submission.scores.get("public", {}).items())
    answered = f", {run.percent_answered}% answered" if run.percent_answered else ""
    state = {
        State.CHECKING: "waiting for the Hub",
        State.QUEUED: f"number {run.queue_position} in the queue",
        State.RUNNING: f"running ({run.stage}{answered})",
        State.SCORED: f"scored: {scores}",
    }.get(run.state, run.state)
    name = f"{submission.name} {(submission.commit or '')[:7]}".strip()
    return (
        f"{submission.id}. task {submission.task}, {name}{_mark(submission)}: {state}. {run.message}".strip()
    )


def _mark(submission: SubmissionView) -> str:
    if submission.is_withdrawn:
        return " (withdrawn)"
    if submission.is_final:
        return " (final submission)"
    return " (final, as your best)" if submission.is_final_as_best else ""
