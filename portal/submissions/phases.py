"""Which phase takes a team's submissions at an instant."""

from datetime import datetime

from evaluator.challenge.rules import Phase
from evaluator.errors import InputError
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.store.tables import Team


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


def counting_phases(portal: Portal) -> list[str]:
    return [phase.name for phase in portal.challenge.config.phases if phase.counts]
