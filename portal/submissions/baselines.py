"""Entering the baseline that never looks at the image."""

from sqlalchemy import select, update

from evaluator.scoring.blind import blind_output
from portal.accounts.actors import new_team
from portal.context import Portal
from portal.store.tables import Origin, PaidBy, Submission, Team
from portal.submissions.admission import NO_PHASE
from portal.submissions.outputs import ReadyOutput

NAME = "Without the image"


def enter_blind_baselines(portal: Portal) -> None:
    """Once, and again whenever an import has changed its answers."""
    is_automatic = Submission.source == Origin.BASELINE
    for task in portal.challenge.ready_tasks:
        is_wanted = task.blind_baseline and not task.is_generation
        made = blind_output(portal.challenge, task.number) if is_wanted else None
        output, own = made and ReadyOutput(*made), (is_automatic, Submission.task == task.number)
        with portal.database.transaction() as session:
            checksum = output.checksum if output else ""
            is_replaced = (Submission.commit != checksum) | Submission.is_barred
            session.execute(update(Submission).where(*own).values(is_withdrawn=is_replaced))
            if not output or session.scalar(select(Submission.id).where(*own, Submission.commit == checksum)):
                continue
            team = session.scalar(select(Team).join(Submission).where(is_automatic)) or new_team(
                session, NAME
            )
            team.is_baseline = True
            run = output.run(portal.now(), paid_by=PaidBy.ORGANIZERS)
            session.add(
                Submission(
                    team=team,
                    task=task.number,
                    phase=NO_PHASE,
                    accepted_at=portal.now(),
                    source=Origin.BASELINE,
                    commit=checksum,
                    method="The commonest sample or training answer to each question.",
                    runs=[run],
                )
            )
            session.flush()
            output.store(portal, run)
    portal.output_stored.send()
    portal.results_changed.send()
