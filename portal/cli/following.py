"""Telling how a submission is getting on."""

import json
import sys
import time
from typing import Any

import typer

from portal.cli.progress import LogPrinter
from portal.client.api import Client, Unreachable

_POLL_SECONDS = 1


def acknowledge(client: Client, receipt: Any, *, wait: bool, as_json: bool = False) -> None:
    number = receipt["submission"]
    words = "Accepted as" if receipt["is_new_run"] else "Nothing was added: this is already"
    print(f"{words} submission {number}. Follow it with: medvqa status {number} --wait", file=sys.stderr)
    if wait:
        follow(client, number, as_json=as_json)
    elif as_json:
        print(json.dumps(receipt))


def follow(client: Client, number: int, *, as_json: bool = False) -> None:
    """Until it has ended, even across a restart of the portal. Exits with 1 unless it was scored."""
    log, said = LogPrinter(), ""
    while True:
        try:
            submission = client.get(f"/submissions/{number}")
            run = submission["runs"][-1]
            log(client.request("GET", f"/runs/{run['id']}/log").text)
            if run["state"] in ("scored", "failed"):
                break
            now = summary(submission)
        except Unreachable as error:
            now = f"{error} Still waiting."
        if now != said:
            print(said := now, file=sys.stderr)
        time.sleep(_POLL_SECONDS)
    print(json.dumps(submission) if as_json else summary(submission))
    if run["state"] != "scored":
        raise typer.Exit(1)


def summary(submission: Any) -> str:
    run = submission["runs"][-1]
    scores = ", ".join(
        f"{name} {value:.4f}" for name, value in submission["scores"].get("public", {}).items()
    )
    state = {
        "checking": "waiting for the Hub",
        "queued": f"number {run['queue_position']} in the queue",
        "running": f"running ({run['stage']})",
        "scored": f"scored: {scores}",
    }.get(run["state"], run["state"])
    name = f"{submission['repo_id'] or submission['file_name']} {(submission['commit'] or '')[:7]}"
    return f"{submission['id']}. task {submission['task']}, {name.strip()}: {state}. {run['message']}".strip()
