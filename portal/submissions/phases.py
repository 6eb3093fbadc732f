"""Which phase a submission belongs to."""

from datetime import datetime

from sqlalchemy import ColumnElement

from evaluator.challenge.folder import Challenge
from evaluator.challenge.rules import Phase
from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.store.tables import Submission, Team

NO_PHASE = ""


def phases_of(portal: Portal, team: Team | None) -> list[Phase]:
    """With the deadlines that were extended for this team."""
    phases = []
    for phase in portal.challenge.config.phases:
        if phase.closes and team and (own := team.deadlines.get(phase.name)):
            phase = phase.model_copy(update={"closes": max(phase.closes, datetime.fromisoformat(own))})
        phases.append(phase)
    return phases


def own_phases(portal: Portal, actor: Actor) -> list[Phase]:
    with portal.database.reading() as session:
        return phases_of(portal, session.get(Team, actor.team_id) if actor.team_id else None)


def current_or_next(phases: list[Phase], instant: datetime) -> Phase | None:
    return next((phase for phase in phases if not phase.closes or instant < phase.closes), None)


def open_phase(portal: Portal, team: Team, instant: datetime) -> Phase:
    phases = phases_of(portal, team)
    if not (phase := current_or_next(phases, instant)):
        raise InputError(f"Submissions closed at {phases[-1].closes}.")
    if phase.opens and instant < phase.opens:
        raise InputError(f"No phase is open. {phase.name} opens at {phase.opens}.")
    return phase


def baseline_phase(challenge: Challenge, task: int, phase: str) -> str:
    """Baselines belong to no phase, unless it has a split of its own."""
    return phase if any(place.phase == phase for place in challenge.stored(task)) else NO_PHASE


def is_scored_on(challenge: Challenge, place: SplitId) -> ColumnElement[bool]:
    """For a query of submissions."""
    own = [
        other.phase for other in challenge.stored(place.task) if other.split == place.split and other.phase
    ]
    in_phase = Submission.phase == place.phase if place.phase else Submission.phase.not_in(own)
    return (Submission.task == place.task) & in_phase
