"""Entering the baseline that never looks at the image."""

import hashlib

from sqlalchemy import select, update

from evaluator.audit.blind import METHOD, blind_answers
from evaluator.audit.findings import auditable_splits
from evaluator.paths import write_whole
from evaluator.scoring.outputs import Output
from portal.accounts.actors import new_team
from portal.context import Portal
from portal.entrants.ready import BlindBaseline
from portal.runs.outputs import ReadyOutput
from portal.store.tables import PaidBy, Submission, Team
from portal.submissions.phases import baseline_phase

NAME = "Without the image"


def enter_blind_baselines(portal: Portal) -> None:
    """Once for each pair of hidden splits, and again whenever an import has changed its answers."""
    challenge = portal.challenge
    for task in challenge.ready_tasks:
        for phase in dict.fromkeys(
            baseline_phase(challenge, task.number, p.name) for p in challenge.config.phases
        ):
            is_wanted = task.blind_baseline and auditable_splits(challenge, task.number, phase)
            is_ready = not challenge.lacks(task.number, phase)
            output = _blind_output(portal, task.number, phase) if is_wanted and is_ready else None
            _enter(portal, task.number, phase, output)
    portal.signals.output_stored.send()
    portal.signals.results_changed.send()


def _blind_output(portal: Portal, task: int, phase: str) -> ReadyOutput:
    """Guessing takes a minute for the largest benchmarks, so it is not done again at every start."""
    test_sets = portal.challenge.test_sets(task, phase)
    asked = [row for test_set in test_sets for row in test_set.asked]
    facts = [test_set.fingerprint for test_set in test_sets], [key for key, _ in asked]
    path = (
        portal.database.path.parent
        / "cache"
        / f"blind-{hashlib.sha256(str(facts).encode()).hexdigest()[:24]}"
    )
    if not path.exists():
        write_whole(path, blind_answers(portal.challenge, task, phase))
    return ReadyOutput(portal, Output(asked, path.read_bytes()))


def _enter(portal: Portal, task: int, phase: str, output: ReadyOutput | None) -> None:
    is_automatic = Submission.source == BlindBaseline.source
    own = is_automatic, Submission.task == task, Submission.phase == phase
    with portal.database.transaction() as session:
        is_replaced = (Submission.commit != (output.checksum if output else "")) | Submission.is_barred
        session.execute(update(Submission).where(*own).values(is_withdrawn=is_replaced))
        if not output:
            return
        submission = session.scalar(select(Submission).where(*own, Submission.commit == output.checksum))
        if not submission:
            team = session.scalar(select(Team).join(Submission).where(is_automatic)) or new_team(
                session, NAME
            )
            team.is_baseline = True
            submission = Submission(
                team=team,
                task=task,
                phase=phase,
                accepted_at=portal.now(),
                source=BlindBaseline.source,
                commit=output.checksum,
                method=METHOD,
            )
            session.add(submission)
        if output.is_new_to(submission):
            run = output.run(portal.now(), paid_by=PaidBy.ORGANIZERS)
            submission.runs.append(run)
            session.flush()
            output.store(run)
