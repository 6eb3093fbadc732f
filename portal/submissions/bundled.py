"""The demo's own entries."""

from contextlib import suppress

from evaluator.demo.build import TRY_OUT_USER
from evaluator.errors import MedVQAError
from evaluator.kinds import script_name
from portal.accounts.actors import sign_in
from portal.context import Portal
from portal.submissions.intake import submit_repo


def enter_bundled_repos(portal: Portal) -> None:
    tasks = portal.challenge.ready_tasks
    for repo_id, folder in portal.hub.folders.items():
        if (owner := repo_id.partition("/")[0]) != TRY_OUT_USER:
            actor = sign_in(portal, sub=f"bundled:{owner}", name=owner)
            for task in (task for task in tasks if (folder / script_name(task.number)).exists()):
                # Whoever tried the Admin tab may have closed the challenge.
                with suppress(MedVQAError):
                    submit_repo(portal, actor, task=task.number, repo=repo_id)
