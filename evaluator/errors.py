"""Errors that users can act on, and the fixed list of reasons for which a run ends unscored."""

import errno
import re
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict

from evaluator.messages import Message


class MedVQAError(Exception):
    """An expected failure. Its arguments are the parts of a `Message`, which is shown with no traceback."""

    def __str__(self) -> str:
        return Message(*self.args)


class InputError(MedVQAError):
    """A file, setting or argument is wrong."""


class FailedBefore(InputError):
    """The commit's last run failed and used a run. It is run again only if the team says so."""


class AlreadyReleased(InputError):
    """It would open a phase again whose results are out. That is done only if the organizer says so."""


class CostsMoney(InputError):
    """Its message tells the cost. The work is done only once that has been accepted."""


class NotAllowed(MedVQAError):
    """The actor may not do or see this, or it does not exist: callers cannot tell which."""


class Reason(StrEnum):
    BAD_REPO = "bad_repo"
    NOT_OWNER = "not_owner"
    REPO_TAKEN = "repo_taken"
    REPO_NOT_FOUND = "repo_not_found"
    NO_ACCESS = "no_access"
    REVISION_NOT_FOUND = "revision_not_found"
    SCRIPT_MISSING = "script_missing"
    REPO_TOO_LARGE = "repo_too_large"
    MODEL_UNFIT = "model_unfit"
    SPLIT_NOT_ALLOWED = "split_not_allowed"
    DUPLICATE = "duplicate"
    CANCELLED = "cancelled"
    INSTALL_FAILED = "install_failed"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    DISK_LIMIT = "disk_limit"
    OUTPUT_MISSING = "output_missing"
    OUTPUT_INVALID = "output_invalid"
    OUTPUT_TOO_LARGE = "output_too_large"
    HUB_UNAVAILABLE = "hub_unavailable"
    NETWORK_UNAVAILABLE = "network_unavailable"
    SANDBOX_UNAVAILABLE = "sandbox_unavailable"
    INTERRUPTED = "interrupted"
    RUNNER_LOST = "runner_lost"
    METRIC_FAILED = "metric_failed"
    TOOL_FAILED = "tool_failed"
    JUDGE_UNAVAILABLE = "judge_unavailable"
    ENDPOINT_UNAVAILABLE = "endpoint_unavailable"
    ENDPOINT_REFUSED = "endpoint_refused"
    BUDGET_SPENT = "budget_spent"
    READER_UNAVAILABLE = "reader_unavailable"
    TOKEN_REFUSED = "token_refused"
    ALLOWANCE_SPENT = "allowance_spent"
    NO_MACHINE = "no_machine"
    MACHINE_UNFIT = "machine_unfit"
    DISK_FULL = "disk_full"
    STORAGE_UNAVAILABLE = "storage_unavailable"
    COMMIT_UNPROVEN = "commit_unproven"
    PLATFORM_ERROR = "platform_error"


_PARTICIPANT = {
    Reason.BAD_REPO: "That is not a usable model repo.",
    Reason.NOT_OWNER: "The repo is not yours.",
    Reason.REPO_TAKEN: "Another team has submitted this repo.",
    Reason.REPO_NOT_FOUND: "The repo was not found.",
    Reason.NO_ACCESS: "The organizers cannot read the repo.",
    Reason.REVISION_NOT_FOUND: "The revision was not found.",
    Reason.SCRIPT_MISSING: "The repo has no script for this task.",
    Reason.REPO_TOO_LARGE: "The repo is too large.",
    Reason.MODEL_UNFIT: "The model cannot be run here.",
    Reason.SPLIT_NOT_ALLOWED: "The organizers have not allowed these rows to be sent to the endpoint.",
    Reason.DUPLICATE: "This was submitted before.",
    Reason.CANCELLED: "The run was cancelled.",
    Reason.INSTALL_FAILED: "The requirements could not be installed.",
    Reason.CRASHED: "The script ended with an error.",
    Reason.TIMEOUT: "The time limit was reached.",
    Reason.OUT_OF_MEMORY: "The memory limit was reached.",
    Reason.DISK_LIMIT: "The disk limit was reached.",
    Reason.OUTPUT_MISSING: "The script wrote no predictions.",
    Reason.OUTPUT_INVALID: "The predictions are not valid.",
    Reason.OUTPUT_TOO_LARGE: "The predictions are too large.",
}
# The runner's next job would end in the same way, until an organizer acts or time passes.
_HOLDING = {
    Reason.TOKEN_REFUSED: "The Hub refuses the organizers' token.",
    Reason.ALLOWANCE_SPENT: "The organizers' Hub account has reached a limit.",
    Reason.NO_MACHINE: "No machine can be had for now.",
    Reason.DISK_FULL: "A disk of the organizers' is full.",
}
HOLDING_REASONS = tuple(_HOLDING)
_PLATFORM = _HOLDING | {
    Reason.STORAGE_UNAVAILABLE: "The portal's storage is not answering.",
    Reason.MACHINE_UNFIT: "The machine failed its self-test.",
    Reason.COMMIT_UNPROVEN: "The Hub was down past the deadline, so an organizer must accept the commit.",
    Reason.HUB_UNAVAILABLE: "The Hub is not answering.",
    Reason.NETWORK_UNAVAILABLE: "A download server is not answering.",
    Reason.SANDBOX_UNAVAILABLE: "The runner has no working sandbox.",
    Reason.INTERRUPTED: "The runner was stopped.",
    Reason.RUNNER_LOST: "The runner disappeared during this run.",
    Reason.METRIC_FAILED: "A metric has failed, so the run is held for the organizers.",
    Reason.TOOL_FAILED: "One of the organizers' tools has failed.",
    Reason.JUDGE_UNAVAILABLE: "The judge is not answering.",
    Reason.ENDPOINT_UNAVAILABLE: "The endpoint is not answering.",
    Reason.ENDPOINT_REFUSED: "The endpoint cannot be used. Check its address, its model and its key.",
    Reason.BUDGET_SPENT: "The endpoint's budget would not cover another request.",
    Reason.READER_UNAVAILABLE: "Replies in sentences need the reader's model, which cannot be loaded.",
    Reason.PLATFORM_ERROR: "Something went wrong on the organizers' side.",
}


class Failure(BaseModel):
    """Why a run ended unscored. The `detail` of a hidden run is for organizers alone."""

    model_config = ConfigDict(frozen=True)

    reason: Reason
    detail: str = ""

    @property
    def fault(self) -> Literal["participant", "platform"]:
        return "platform" if self.reason in _PLATFORM else "participant"

    @property
    def holds_runner(self) -> bool:
        return self.reason in _HOLDING

    @property
    def message(self) -> str:
        return f"{(_PARTICIPANT | _PLATFORM)[self.reason]} {self.detail}".strip()


class Failed(MedVQAError):
    """Carries a `Failure` out of a check or a stage."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.failure = Failure(reason=reason, detail=detail)

    def __str__(self) -> str:
        return self.failure.message


def is_disk_full(error: BaseException) -> bool:
    """SQLite's errors are recognised by their code, so that no database needs to be imported here."""
    is_sqlites = getattr(getattr(error, "orig", error), "sqlite_errorname", "") == "SQLITE_FULL"
    return is_sqlites or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT))


def without_folders(error: BaseException) -> str:
    """A library's words about a file. They give its whole path, where the reader knows it by its name."""
    return re.sub(r"""(?<![^\s'"])/[^'"\n:]*/""", "", str(error))


def counted(number: int, noun: str) -> str:
    """`1 row`, or `1,200 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(names: list[str] | list[int], most: int = 5) -> str:
    """`a, b, c and 12 more`, for messages about long lists."""
    shown = ", ".join(str(name) for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
