"""Which phase a submission belongs to."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement

from evaluator.challenge.folder import Challenge
from evaluator.challenge.rules import Phase, as_named, in_utc
from evaluator.challenge.test_sets import SplitId
from evaluator.errors import InputError
from portal.accounts.actors import Actor
from portal.accounts.notifying import notify_team
from portal.accounts.teams import team_of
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


class Milestone(NamedTuple):
    at: datetime
    name: str
    verb: str


def next_milestone(portal: Portal, phases: list[Phase]) -> Milestone | None:
    moments = [(portal.challenge.config.registration.closes, "Registration", "closes")]
    moments += [
        moment for p in phases for moment in ((p.opens, p.name, "opens"), (p.closes, p.name, "closes"))
    ]
    coming = (Milestone(at, name, verb) for at, name, verb in moments if at and at > portal.now())
    return min(coming, key=lambda moment: as_named(moment.at), default=None)


def open_phases(phases: list[Phase], instant: datetime) -> list[Phase]:
    """Several where a team's extension runs into the next phase."""
    return [p for p in phases if (not p.opens or p.opens <= instant) and (not p.closes or instant < p.closes)]


def choose_phase(portal: Portal, actor: Actor, name: str) -> None:
    with portal.database.transaction() as session:
        team = team_of(session, actor)
        names = [phase.name for phase in open_phases(phases_of(portal, team), portal.now())]
        if name not in names[:1] + names[-1:]:
            raise InputError(f"The phases that are open to your team: {', '.join(names) or 'none'}.")
        if team.prefers_later_phase != (name != names[0]):
            notify_team(portal, session, actor, team.id, "changed the phase that your team submits to")
        team.prefers_later_phase = name != names[0]


def late_phases(challenge: Challenge) -> list[str]:
    """Those after the last that counts."""
    names = [phase.name for phase in challenge.config.phases]
    return names[names.index(challenge.config.final_phase) + 1 :]


def open_phase(portal: Portal, team: Team, instant: datetime) -> Phase:
    phases = phases_of(portal, team)
    phase = current_or_next(phases, instant)
    if not phase:
        raise InputError(f"Submissions closed at {in_utc(phases[-1].closes or instant)}.")
    if phase.opens and instant < phase.opens:
        raise InputError(f"No phase is open. {phase.name} opens at {in_utc(phase.opens)}.")
    return open_phases(phases, instant)[-1] if team.prefers_later_phase else phase


def baseline_phase(challenge: Challenge, task: int, phase: str) -> str:
    """Baselines belong to no phase, unless it has a split of its own."""
    return phase if any(split_id.phase == phase for split_id in challenge.stored(task)) else NO_PHASE


def is_scored_on(challenge: Challenge, split_id: SplitId) -> ColumnElement[bool]:
    """For a query of submissions."""
    own = [
        other.phase
        for other in challenge.stored(split_id.task)
        if other.split == split_id.split and other.phase
    ]
    in_phase = Submission.phase == split_id.phase if split_id.phase else Submission.phase.not_in(own)
    return (Submission.task == split_id.task) & in_phase
