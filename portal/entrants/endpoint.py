"""A model behind an OpenAI-compatible API, which the portal asks itself."""

from evaluator.challenge.config import Config
from evaluator.running.job import Job
from portal.entrants.base import Entrant
from portal.store.tables import Purpose, Submission


class ApiEndpoint(Entrant):
    source, tag, tone = "endpoint", "through an API", "warning"
    baseline_mark = "(through an API)"
    can_run_again = is_model = runs_on_portal = True

    def name(self, submission: Submission) -> str:
        return str(submission.repo_id)

    def may_meet(self, submission: Submission, purpose: Purpose) -> bool:
        return purpose == Purpose.PUBLIC or bool(submission.settings["may_get_private"])

    def job(self, job: Job, submission: Submission, config: Config) -> Job:
        return job
