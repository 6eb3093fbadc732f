"""The demo's own entries."""

from contextlib import suppress

from sqlalchemy import select, update

from evaluator.demo.build import TRY_OUT_USER
from evaluator.errors import MedVQAError
from evaluator.items import Split
from evaluator.kinds import script_name
from portal.accounts.actors import sign_in
from portal.context import Portal
from portal.store.tables import Run, Score, State
from portal.submissions.intake import submit_repo


def enter_bundled_repos(portal: Portal) -> None:
    tasks = portal.challenge.ready_tasks
    # Installing the vision extra changes the demo's metrics, and nobody is there to approve a rescoring.
    current = [portal.challenge.checksum(task.number, split) for task in tasks for split in Split]
    outdated = select(Score.run_id).where(Score.references_checksum.not_in(current))
    with portal.database.transaction() as session:
        session.execute(update(Run).where(Run.id.in_(outdated)).values(state=State.SCORING))
    for repo_id, folder in portal.hub.folders.items():
        if (owner := repo_id.partition("/")[0]) != TRY_OUT_USER:
            actor = sign_in(portal, sub=f"bundled:{owner}", name=owner)
            for task in (task for task in tasks if (folder / script_name(task.number)).exists()):
                # Whoever tried the Admin tab may have closed the challenge.
                with suppress(MedVQAError):
                    submit_repo(portal, actor, task=task.number, repo=repo_id)
