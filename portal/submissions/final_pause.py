"""Later phases wait while a round's final runs go on.

A script could tell of the private rows by how long it runs, and a run that waited just behind it would time
that. So the pause ends only a whole number of the task's time limits after the deadline, or at the release.
"""

import math
from datetime import timedelta

from sqlalchemy import ColumnElement, false, func, select
from sqlalchemy.orm import Session

from portal.context import Portal
from portal.runs.steps import is_due
from portal.store.tables import Purpose, Run, Step, StepKind, StepState, Submission
from portal.submissions.rounds import Round, rounds_of

PAUSE = "It waits until the final runs of the phase before have ended."


def is_paused_for_final_runs(portal: Portal, session: Session) -> ColumnElement[bool]:
    """For a query of runs with their submissions."""
    challenge, names = portal.challenge, [phase.name for phase in portal.challenge.config.phases]
    paused: ColumnElement[bool] = false()
    for task in challenge.config.tasks:
        for round_ in rounds_of(challenge, task):
            later = names[names.index(round_.phases[-1].name) + 1 :]
            if later and _is_in_final_runs(portal, session, round_):
                paused |= Submission.phase.in_(later) & (Run.purpose != Purpose.PRIVATE)
    return paused


def _is_in_final_runs(portal: Portal, session: Session, round_: Round) -> bool:
    now, closes = portal.now(), round_.closes
    if closes is None or now < closes or round_.task.private_run == "with_public":
        return False
    if round_.is_released(session) or not round_.may_run_private(session, now):
        return False
    is_final_run = round_.has_submission & (Run.purpose == Purpose.PRIVATE)
    # One that waits out a fault of the platform could keep the others waiting for days.
    is_under_way = Run.steps.any(
        (Step.kind != StepKind.RESCORE) & (is_due(portal) | (Step.state == StepState.RUNNING))
    )
    unfinished = select(Run.id).join(Submission).where(is_final_run, is_under_way)
    if session.scalar(unfinished.limit(1)):
        return True
    last_end = session.scalar(select(func.max(Run.finished_at)).join(Submission).where(is_final_run))
    if last_end is None:
        return False
    step = timedelta(seconds=round_.task.limits.run_seconds)
    return now < closes + step * (math.floor((last_end - closes) / step) + 1)
