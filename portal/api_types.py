"""What the API answers with. The light install imports this too, so it needs no database and no server."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel

from evaluator.base_environment import BaseEnvironment
from evaluator.challenge.config import Config
from evaluator.running.job import Record, Stage

# The `reason` of the refusal that `again` overcomes.
FAILED_BEFORE = "failed_before"
# That of the refusal that `after_release` overcomes.
RELEASED = "released"
# That of the refusal that `accepts_cost` overcomes.
COSTS = "costs"


class State(StrEnum):
    # Accepted while the Hub was not answering; the commit is not pinned yet.
    CHECKING = "checking"
    QUEUED = "queued"
    RUNNING = "running"
    SCORING = "scoring"
    SCORED = "scored"
    FAILED = "failed"


ENDED = (State.SCORED, State.FAILED)


class Purpose(StrEnum):
    """Which hidden rows a run answers."""

    PUBLIC = "public"
    PRIVATE = "private"
    # A run file, or a script where the task's `private_run` is "with_public".
    BOTH = "both"


class Me(BaseModel):
    name: str
    is_organizer: bool


class Description(BaseModel):
    config: Config
    # What every script starts from, with its locked versions.
    base: BaseEnvironment
    # By the number of each task that is open.
    hidden_rows: dict[int, int]
    # The most that one run of a script has to answer.
    rows_a_run: dict[int, int]
    # Whom a gated repo must grant access to. None if the portal reads ungated repos alone.
    hub_account: str | None


@dataclass(frozen=True)
class Receipt:
    submission: int
    # The repo's ID, or the file's name.
    name: str
    # None while the Hub is not answering.
    commit: str | None
    # False when the submission was already waiting, running or scored.
    is_new_run: bool


@dataclass(frozen=True)
class RunView:
    id: int
    purpose: Purpose
    state: State
    stage: Stage
    queue_position: int | None
    reason: str | None
    fault: str | None
    message: str
    warnings: tuple[str, ...]
    record: Record
    uses_quota: bool
    is_failed_rehearsal: bool
    # While a run of several shards answers them: 0, 25, 50 or 75.
    percent_answered: int | None = None

    @property
    def is_open(self) -> bool:
        return self.state not in ENDED


@dataclass(frozen=True)
class SubmissionView:
    id: int
    team: str
    task: int
    phase: str
    source: str
    repo_id: str | None
    file_name: str | None
    commit: str | None
    accepted_at: datetime
    method: str
    label: str
    is_final: bool
    is_withdrawn: bool
    # Split, then metric.
    scores: dict[str, dict[str, float]]
    # Whether its public score was measured on rows, references or metrics that have changed since.
    is_outdated: bool
    # The latest comes last.
    runs: tuple[RunView, ...]
    # For organizers alone.
    flags: tuple[str, ...]
    # Of the caller's own team: whether it counts as final because the team has chosen none.
    is_final_as_best: bool = False
    # Its repo's ID, or its file's name.
    name: str = ""
    # Of a model: "zero-shot", "fine-tuned", or empty where nobody has said.
    training: str | None = None
    # The Hub name of whoever first sent it.
    submitted_by: str = ""
