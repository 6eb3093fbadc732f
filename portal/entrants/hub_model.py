"""A model on the Hub, which our own script asks."""

from dataclasses import asdict, replace

from evaluator.challenge.config import Config, Task
from evaluator.hub_models import ModelRun, check_memory, examine_model, model_job, require_model_files
from evaluator.repos import Repo
from evaluator.running.job import Job
from portal.context import Portal
from portal.entrants.base import Examined, HubEntrant
from portal.entrants.facts import with_asking
from portal.store.tables import Submission


class HubModel(HubEntrant):
    source = "model"
    in_methods = "as models on the Hub, which were asked offline in a sandbox with the task's own prompt"
    baseline_mark = "(entered by the organizers)"
    is_model = True

    def check(self, repo: Repo, task: Task) -> None:
        require_model_files(repo)

    def examine(self, portal: Portal, repo: Repo, task: Task) -> Examined:
        config = portal.challenge.config
        model = examine_model(portal.hub, repo, config, task)
        memories = [status.gpu_mb for status in portal.runners.statuses.copy().values()]
        # Where a runner cannot tell, the rehearsal will, which is free too.
        if memories and None not in memories:
            check_memory(model, task, max(memory or 0 for memory in memories))
        facts = super().examine(portal, repo, task).model
        knows_benchmark = config.models.dataset.lower() in map(str.lower, repo.card.datasets)
        facts = replace(
            facts,
            parameters=model.parameters,
            base_model=model.base_name or facts.base_model,
            training="fine-tuned" if model.base or knows_benchmark else "zero-shot",
        )
        return Examined(repo, with_asking(repo.commit, task), facts, asdict(model.run_on(task)))

    def public_commit(self, commit: str | None) -> str | None:
        return commit and commit.partition("-")[0]

    def job(self, job: Job, submission: Submission, config: Config) -> Job:
        job = job.model_copy(update={"commit": self.public_commit(job.commit), "kept_as": job.commit})
        return model_job(job, config, ModelRun(**submission.settings))
