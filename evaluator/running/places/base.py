"""What every place has in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import NamedTuple

from evaluator.errors import Failure
from evaluator.running.job import Job, RunnerStatus
from evaluator.running.report import Report
from evaluator.running.stages import Executor, FindInputs


class Offer(NamedTuple):
    # The names of the slots that can take a job now.
    free_slots: list[str]
    status: RunnerStatus = RunnerStatus()


class Place(ABC):
    """It only supplies machines. `run_job` takes a job through its stages on any of them."""

    # Where no outside code may run, the repos that may.
    only_repos: Sequence[str] | None = None

    @abstractmethod
    def offer(self, taken: Collection[str]) -> Offer:
        """`taken` names the slots in which jobs are at work."""

    @abstractmethod
    def executor(self, job: Job, slots: Sequence[str], inputs: FindInputs, report: Report) -> Executor:
        """Must return at once. A job gets one slot, or one for each of its GPUs if the offer counts GPUs."""

    def after_job(self, failure: Failure | None) -> None:  # noqa: B027
        """Called before the job's slots are free again."""

    def when_idle(self) -> None:  # noqa: B027
        """Called when a job has ended, and no other is at work or waiting."""

    def close(self) -> None:  # noqa: B027
        """Gives back the machines that it still holds."""


def numbered_slots(count: int, taken: Collection[str]) -> list[str]:
    return [slot for slot in map(str, range(count)) if slot not in taken]
