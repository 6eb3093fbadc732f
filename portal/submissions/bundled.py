"""The demo's own entries."""

from contextlib import suppress

from evaluator.demo.build import TRY_OUT_USER
from evaluator.errors import MedVQAError, NotAllowed
from evaluator.kinds import script_name
from evaluator.tables.sheets import as_csv
from portal.accounts.actors import sign_in
from portal.context import Portal
from portal.submissions.history import own_submissions
from portal.submissions.intake import submit_repo


def enter_bundled_repos(portal: Portal) -> None:
    tasks = portal.challenge.ready_tasks
    for repo_id, folder in portal.hub.folders.items():
        owner = repo_id.partition("/")[0]
        if owner != TRY_OUT_USER:
            actor = sign_in(portal, sub=f"bundled:{owner}", name=owner)
            entered = {
                submission.task
                for submission in own_submissions(portal, actor)
                if submission.repo_id == repo_id
            }
            for task in (
                t for t in tasks if t.number not in entered and (folder / script_name(t.number)).exists()
            ):
                # Whoever tried the Admin tab may have closed the challenge.
                with suppress(MedVQAError):
                    submit_repo(portal, actor, task=task.number, repo=repo_id)


def example_run(portal: Portal, task: int) -> bytes:
    """The demo's rows are made up, so its ids and questions are no secret."""
    if not portal.mode.is_demo:
        raise NotAllowed("Only the demo has an example.")
    items = portal.challenge.hidden_items(portal.task(task, accepting="file").number)
    return as_csv(
        ["id", "question", "answer"], ([item.key, item.inputs.get("question"), "no"] for item in items)
    )
