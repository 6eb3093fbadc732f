"""Questions to whoever is at the terminal."""

import sys
from typing import TextIO

from evaluator.errors import FailedBefore, InputError
from portal.api_types import Receipt
from portal.client.api import Client


def is_agreed(question: str, file: TextIO) -> bool:
    print(f"{question} [y/N] ", end="", file=file, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def submit_or_ask(
    client: Client, task: int, repo: str, revision: str, *, again: bool, as_model: bool = False
) -> Receipt:
    try:
        return client.submit_repo(task, repo, revision, again=again, as_model=as_model)
    except FailedBefore as error:
        # A `yes` in a pipe was meant for another question, and this one costs a run.
        if not sys.stdin.isatty():
            raise InputError(f"{error} Pass --again to run it anyway.") from None
        if not is_agreed(f"{error}\nRun it again?", sys.stderr):
            raise InputError("It was not submitted again.") from None
    return client.submit_repo(task, repo, revision, again=True, as_model=as_model)
