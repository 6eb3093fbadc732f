"""A repo that brings its own script."""

from evaluator.challenge.config import Task
from evaluator.kinds import script_name
from evaluator.limits import MB
from evaluator.repos import Repo, check_submittable
from portal.entrants.base import HubEntrant


class Script(HubEntrant):
    source = "repo"

    def check(self, repo: Repo, task: Task) -> None:
        most_bytes = task.limits.repo_mb * MB
        check_submittable(
            repo, script=script_name(task.number), most_bytes=most_bytes, instead=task.answers_file
        )

    def is_meant(self, repo: Repo) -> bool:
        return any("submission_task" in file.path.lower() for file in repo.files)
