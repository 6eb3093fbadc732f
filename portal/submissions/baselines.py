"""Entering the baseline that never looks at the image."""

from sqlalchemy import select, update

from evaluator.scoring.blind import blind_output
from portal.accounts.actors import new_team
from portal.context import Portal
from portal.store.tables import Origin, PaidBy, Submission, Team
from portal.submissions.outputs import ReadyOutput
from portal.submissions.phases import baseline_phase

NAME = "Without the image"


def enter_blind_baselines(portal: Portal) -> None:
    """Once for each pair of hidden splits, and again whenever an import has changed its answers."""
    challenge = portal.challenge
    for task in challenge.ready_tasks:
        for phase in dict.fromkeys(
            baseline_phase(challenge, task.number, p.name) for p in challenge.config.phases
        ):
            is_wanted = task.blind_baseline and task.task_kind.takes_run_files
            is_ready = not challenge.lacks(task.number, phase)
            made = blind_output(challenge, task.number, phase) if is_wanted and is_ready else None
            _enter(portal, task.number, phase, ReadyOutput(portal, made) if made else None)
    portal.output_stored.send()
    portal.results_changed.send()


def _enter(portal: Portal, task: int, phase: str, output: ReadyOutput | None) -> None:
    is_automatic = Submission.source == Origin.BASELINE
    own = is_automatic, Submission.task == task, Submission.phase == phase
    with portal.database.transaction() as session:
        is_replaced = (Submission.commit != (output.checksum if output else "")) | Submission.is_barred
        session.execute(update(Submission).where(*own).values(is_withdrawn=is_replaced))
        if not output:
            return
        if not (
            entry := session.scalar(select(Submission).where(*own, Submission.commit == output.checksum))
        ):
            team = session.scalar(select(Team).join(Submission).where(is_automatic)) or new_team(
                session, NAME
            )
            team.is_baseline = True
            entry = Submission(
                team=team,
                task=task,
                phase=phase,
                accepted_at=portal.now(),
                source=Origin.BASELINE,
                commit=output.checksum,
                method="The commonest sample or training answer to each question.",
            )
            session.add(entry)
        if output.is_new_to(entry):
            entry.runs.append(run := output.run(portal.now(), paid_by=PaidBy.ORGANIZERS))
            session.flush()
            output.store(run)
