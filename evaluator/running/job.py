"""What passes between a portal and a runner. It is all JSON, with no reference and no portal path."""

from collections.abc import Sequence
from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import Literal, Protocol

from pydantic import BaseModel, ConfigDict

from evaluator.base_environment import BaseEnvironment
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
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class Inputs(_Message):
    checksum: str
    rows: int
    # By index, the source's name for the image that a row shows. Only tools are given these.
    image_ids: tuple[str, ...] = ()
    # Whether its rows count for no score. They have a time limit of their own, and cannot fail the run.
    is_apart: bool = False


class Tools(_Message):
    # Of their folder, which a runner gets as it gets inputs. Empty in a participant's own check.
    checksum: str
    file: str
    requirements: tuple[str, ...] = ()
    # Rounds of calls for each row.
    steps: int


class Record(_Message):
    """What a score rests on, beside the commit."""

    device: str = ""
    python: str = ""
    packages: dict[str, str] = {}
    # The commit's date, if the script ran only with the packages of that day.
    packages_as_of: date | None = None
    models: dict[str, str] = {}
    seconds: dict[Stage, float] = {}
    # None without a GPU, and for a script that ends before it can be watched.
    used_gpu: bool | None = None
    # The most GPU memory that the rehearsal was seen to take. A hidden run could write in such a figure.
    gpu_mb: int | None = None
    # On machines that are rented.
    cost_usd: float | None = None
    # Of an endpoint: the model as it named itself, and the rows that it refused to answer.
    api_versions: tuple[str, ...] = ()
    refusals: int = 0
    # Its tokens in and out on the hidden rows, and their price.
    api_tokens: tuple[int, int] = (0, 0)
    api_usd: float = 0


def joined_record(preparation: Record, shards: Sequence[Record]) -> Record:
    """A run's record, from that of its preparation and those of its shards."""
    if not shards:
        return preparation
    run_seconds = sum(shard.seconds.get(Stage.RUN, 0) for shard in shards)
    watched = [shard.used_gpu for shard in shards if shard.used_gpu is not None]
    facts = {
        "device": "; ".join(dict.fromkeys(shard.device for shard in shards)),
        "seconds": preparation.seconds | {Stage.RUN: round(run_seconds, 3)},
        "used_gpu": any(watched) if watched else None,
        "api_versions": tuple(sorted({version for shard in shards for version in shard.api_versions})),
        "refusals": sum(shard.refusals for shard in shards),
        "api_tokens": tuple(map(sum, zip(*(shard.api_tokens for shard in shards), strict=True))),
        "api_usd": sum(shard.api_usd for shard in shards),
    }
    return preparation.model_copy(update=facts)


class Job(_Message):
    """One shard of a run: answer these rows, on a machine that is prepared first if need be."""

    # Names the caches that this job shares with the same team's other jobs, and with nobody else's.
    team: str
    # The jobs of a run that share this name also share what a machine has fetched, installed and rehearsed.
    preparation: str
    repo_id: str
    commit: str
    # By name, the files that are laid over the repo, where the script is ours.
    own_files: dict[str, str] = {}
    # Which of the repo's files are fetched.
    takes: Literal["all", "model", "model and code"] = "all"
    # The name under which those are kept, if it is in `keep`. By default the commit.
    kept_as: str = ""
    # A file that is taken in place of a run, if the repo has it.
    answers_file: str = ""
    task: int
    kind: str
    metrics: tuple[str, ...] = ()
    limits: Limits
    base: BaseEnvironment
    tools: Tools | None = None
    shared_models: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    redirected_datasets: tuple[str, ...] = ()
    redirected_prompts_file: str = ""
    # Of the submission's first preparation: the package versions and model commits to use again.
    earlier: Record = Record()
    # The team's commits of this task that a final run may need. Their owner could delete them from the Hub.
    keep: tuple[str, ...] = ()
    # On this step's earlier attempts.
    spent_usd: float = 0
    # By the script, on the shards that are finished.
    spent_seconds: float = 0
    sample: Inputs
    # Without a checksum in a participant's own check, which ends after the rehearsal.
    hidden: Inputs
    # Of all shards together.
    run_rows: int
    # Those of them that are asked again apart, and count against no limit of the run.
    changed_rows: int = 0

    @property
    def scored_rows(self) -> int:
        return self.run_rows - self.changed_rows

    @property
    def is_sharded(self) -> bool:
        return self.hidden.rows < self.run_rows


class Needs(_Message):
    """What a runner must know of a challenge before its first job."""

    base: BaseEnvironment = BaseEnvironment()
    allowed_hosts: tuple[str, ...] = ()
    # The most that the limits allow a job.
    seconds: int = 0
    memory_mb: int = 0
    gpus: int = 1


class Claim(_Message):
    run: int
    # Names the step, and fences off the late report of a runner that has lost it. An attempt's number would
    # not do: a portal that is restored from its last copy gives the same number out again.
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
    # For how long the script has been at work on the hidden rows.
    script_seconds: float = 0
    # The calls of tools in the rehearsal, and on the hidden rows.
    trajectory: bytes = b""
    hidden_trajectory: bytes = b""


class Outcome(_Message):
    progress: Progress
    failure: Failure | None = None


class RunnerStatus(_Message):
    """What a runner tells the organizers."""

    # Why it takes no job.
    problem: str = ""
    note: str = ""
    # 0 where the runner's slots are not GPUs, and so each can take any job.
    gpus: int = 0
    free_gpus: int = 0
    # The memory of its largest GPU. 0 if it has none, and None if it cannot see the machines that it uses.
    gpu_mb: int | None = None


class Queue(Protocol):
    def lease(
        self, runner: str, status: RunnerStatus | None = None, *, only_repos: Sequence[str] | None = None
    ) -> Lease | None:
        """None for a runner that has a problem."""

    def renew(self, lease: Claim, script_seconds: float = 0) -> bool:
        """False when the run has ended or the step was given to another runner, and the job must stop."""

    def progress(self, lease: Claim, progress: Progress) -> None: ...

    def inputs(self, checksum: str) -> Path: ...

    def complete(self, lease: Claim, outcome: Outcome, output: Collected | None) -> None:
        """Safe to repeat, and ignored once the lease is lost."""
