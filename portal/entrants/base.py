"""What every entrant says of itself. The defaults are those of answers that arrive ready-made."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from evaluator.challenge.config import Config, Task
from evaluator.repos import Repo
from evaluator.running.job import Job
from portal.context import Portal
from portal.entrants.facts import ModelFacts
from portal.store.tables import Purpose, Submission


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
    # Whether the task's own prompt is put to it. Where models are ranked, it is then never a mere baseline.
    is_model = False
    # Whether the portal takes its steps itself, and no runner.
    runs_on_portal = False

    def name(self, submission: Submission) -> str:
        return self.tag

    def public_commit(self, commit: str | None) -> str | None:
        """A submission's `commit` is its identity. This is what the board shows of it."""
        return None

    def may_meet(self, submission: Submission, purpose: Purpose) -> bool:
        """Whether it may be given the hidden rows of such a run."""
        return True

    def job(self, job: Job, submission: Submission, config: Config) -> Job:
        """Adds what is its own to the job of one of its steps."""
        raise NotImplementedError(f"{self.source} is never run.")


@dataclass(frozen=True)
class Examined:
    """A repo that can enter, with what its submission stores."""

    repo: Repo
    identity: str
    model: ModelFacts
    settings: dict[str, Any] = field(default_factory=dict)


class HubEntrant(Entrant, ABC):
    """One commit of a repo on the Hub, which runners run."""

    tag = "run here"
    in_methods = "as code, which was run offline in a sandbox at a pinned commit, without the answers"
    can_run_again = True

    @abstractmethod
    def check(self, repo: Repo, task: Task) -> None:
        """Raises `Failed` if the repo cannot enter as this. It goes by the list of files."""

    def is_meant(self, repo: Repo) -> bool:
        """Whether the repo is plainly meant as this, so that it must not enter as another by mistake."""
        return False

    def examine(self, portal: Portal, repo: Repo, task: Task) -> Examined:
        """For a repo that has passed `check`. It may ask the Hub more, and raise `Failed`."""
        card = repo.card
        facts = ModelFacts(
            parameters=card.parameters,
            licence=card.licence,
            base_model=", ".join(card.base_models)[:200],
            access="open" if card.is_open else "gated",
        )
        return Examined(repo, repo.commit, facts)

    def name(self, submission: Submission) -> str:
        return str(submission.repo_id)

    def public_commit(self, commit: str | None) -> str | None:
        return commit

    def job(self, job: Job, submission: Submission, config: Config) -> Job:
        return job
