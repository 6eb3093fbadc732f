"""What passes between a portal and a runner. It is all JSON, with no reference and no portal path."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel, ConfigDict

from evaluator.errors import Failure
from evaluator.kinds.base import Collected
from evaluator.limits import Limits


class Stage(StrEnum):
    CHECK = "check"
    FETCH = "fetch"
    INSTALL = "install"
    REHEARSE = "rehearse"
    RUN = "run"
    SCORE = "score"


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True)


class Inputs(_Message):
    checksum: str
    rows: int


class Record(_Message):
    """What a score rests on, beside the commit."""

    device: str = ""
    python: str = ""
    packages: dict[str, str] = {}
    models: dict[str, str] = {}
    seconds: dict[Stage, float] = {}
    # None without a GPU, and for a script that ends before it can be watched.
    used_gpu: bool | None = None
    # On machines that are rented.
    cost_usd: float | None = None


class Job(_Message):
    # Names the caches that this job shares with the same team's other jobs, and with nobody else's.
    team: str
    repo_id: str
    commit: str
    task: int
    kind: str
    metrics: tuple[str, ...] = ()
    # A file that is taken in place of a run, if the repo has it.
    answers_file: str = ""
    limits: Limits
    base_requirements: tuple[str, ...]
    shared_models: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    redirected_datasets: tuple[str, ...] = ()
    redirected_prompts_file: str = ""
    # For a participant's own check, which has no hidden inputs.
    rehearse_only: bool = False
    # In a rerun: the package versions and model commits to use again.
    earlier: Record = Record()
    # The team's commits of this task that a final run may need. Their owner could delete them from the Hub.
    keep: tuple[str, ...] = ()
    # On this run's earlier attempts.
    spent_usd: float = 0
    sample: Inputs
    hidden: Inputs


class Needs(_Message):
    """What a runner must know of a challenge before its first job."""

    base_requirements: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    # The most that the limits allow a job.
    seconds: int = 0
    memory_mb: int = 0


class Claim(_Message):
    run: int
    # Fences off the late report of a runner that has lost the run. An attempt's number would not do: a
    # portal that is restored from its last copy gives the same number out again.
    token: str


class Lease(Claim):
    seconds: float
    job: Job


class Progress(_Message):
    stage: Stage
    log: str = ""
    hidden_log: str = ""
    warnings: tuple[str, ...] = ()
    record: Record = Record()
    # The rehearsal's first replies, in the order of its rows.
    sample_replies: tuple[str, ...] = ()


class Outcome(_Message):
    progress: Progress
    failure: Failure | None = None


class RunnerStatus(_Message):
    """What a runner tells the organizers."""

    # Why it takes no job.
    problem: str = ""
    note: str = ""


class Queue(Protocol):
    def lease(
        self, runner: str, status: RunnerStatus | None = None, *, only_repos: Sequence[str] | None = None
    ) -> Lease | None:
        """None for a runner that has a problem."""

    def renew(self, lease: Claim) -> bool:
        """False when the run was cancelled or given to another runner, and must stop."""

    def progress(self, lease: Claim, progress: Progress) -> None: ...

    def inputs(self, checksum: str) -> Path: ...

    def complete(self, lease: Claim, outcome: Outcome, output: Collected | None) -> None:
        """Safe to repeat, and ignored once the lease is lost."""
