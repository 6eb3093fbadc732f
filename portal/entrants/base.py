"""What every entrant says of itself. The defaults are those of answers that arrive ready-made."""

from abc import ABC, abstractmethod

from evaluator.challenge.config import Task
from evaluator.repos import Repo
from evaluator.running.job import Job
from portal.store.tables import Submission


class Entrant:
    # Its name in a task's `accepts`, in the API and in the database.
    source: str
    # What the board says of it, and the tag's colour: "good" or "warning".
    tag: str
    tone = "good"
    # How a paper's methods say that teams submitted it.
    in_methods = "as files of predictions"
    # What follows its name in a paper's table, where it is a baseline.
    baseline_mark = "(baseline)"
    # Whether it can answer other rows than those that it has answered, as in a final run.
    can_run_again = False
    # Whether its team had the hidden inputs, and so may be told which rows it left blank.
    has_seen_inputs = False
    # Whether the portal enters it by itself.
    is_automatic = False
    has_predictions = True

    def name(self, submission: Submission) -> str:
        return self.tag

    def public_commit(self, commit: str | None) -> str | None:
        """A submission's `commit` is its identity. This is what the board shows of it."""
        return None

    def job(self, job: Job, task: Task) -> Job:
        """Adds what is its own to the job of one of its steps."""
        raise NotImplementedError(f"{self.source} is never run.")


class HubEntrant(Entrant, ABC):
    """One commit of a repo on the Hub, which runners run."""

    tag = "run here"
    in_methods = "as code, which was run offline in a sandbox at a pinned commit, without the answers"
    can_run_again = True

    @abstractmethod
    def check(self, repo: Repo, task: Task) -> None:
        """Raises `Failed` if the repo cannot enter as this."""

    def name(self, submission: Submission) -> str:
        return str(submission.repo_id)

    def public_commit(self, commit: str | None) -> str | None:
        return commit

    def job(self, job: Job, task: Task) -> Job:
        return job
