"""Decisions about one team."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select

from evaluator.challenge.rules import in_utc
from evaluator.errors import AlreadyReleased, Failure, InputError, Reason
from portal.accounts.actors import Actor
from portal.accounts.audit import changed, organizing
from portal.accounts.notifying import notify_team
from portal.accounts.teams import find_team
from portal.context import Portal
from portal.runs.steps import fail
from portal.store.tables import ENDED, PaidBy, Run, Submission, Team, User
from portal.submissions.quotas import usage
from portal.submissions.rounds import released_phases


@dataclass(frozen=True)
class TeamView:
    id: int
    name: str
    members: list[str]
    is_baseline: bool
    submissions: int
    extra_runs: dict[str, int]
    deadlines: dict[str, str]
    disqualified_for: str


def all_teams(portal: Portal, actor: Actor) -> list[TeamView]:
    actor.require_organizer()
    counts = select(Submission.team_id, func.count()).group_by(Submission.team_id)
    members: dict[int | None, list[str]] = {}
    with portal.database.reading() as session:
        entries = {row[0]: row[1] for row in session.execute(counts)}
        for owner, name in session.execute(select(User.team_id, User.name).order_by(User.id)):
            members.setdefault(owner, []).append(name)
        teams = session.execute(select(Team.__table__).order_by(Team.name)).all()
    return [
        TeamView(
            *(team.id, team.name, members.get(team.id, []), team.is_baseline, entries.get(team.id, 0)),
            *(team.extra_runs, team.deadlines, team.disqualified_for),
        )
        for team in teams
    ]


def grant_runs(portal: Portal, actor: Actor, team: int, *, task: int, runs: int) -> None:
    """A negative number takes unused ones back."""
    with organizing(portal, actor, "runs granted" if runs > 0 else "runs taken back") as action:
        found, key = find_team(action.session, team), str(portal.task(task).number)
        unused = usage(action.session, found, portal.task(task), "", portal.now()).extra_runs
        if unused + runs < 0:
            raise InputError(
                f"{found.name} has {unused} unused extra runs in task {task}. Take back no more."
            )
        own = found.extra_runs | {key: found.extra_runs.get(key, 0) + runs}
        if runs:
            count = "1 extra run" if abs(runs) == 1 else f"{abs(runs)} extra runs"
            deed = f"given your team {count}" if runs > 0 else f"taken back {count}"
            notify_team(portal, action.session, actor, team, f"{deed} for task {task}")
        action.detail = changed(f"extra runs of {found.name} in task {task}", own[key] - runs, own[key])
        found.extra_runs = {number: count for number, count in own.items() if count}


def extend_deadline(
    portal: Portal, actor: Actor, team: int, *, phase: str, until: datetime, after_release: bool = False
) -> None:
    with organizing(portal, actor, "deadline extended") as action:
        closes = {listed.name: listed.closes for listed in portal.challenge.config.phases}.get(phase)
        if closes is None or until < closes:
            raise InputError(
                f"{phase} closes at {in_utc(closes)}: name a later time."
                if closes
                else "That phase has no deadline."
            )
        found = find_team(action.session, team)
        if not after_release and phase in released_phases(portal.challenge, action.session):
            raise AlreadyReleased(
                f"The results of {phase} are released. {found.name} has seen them, and could submit again."
            )
        before = datetime.fromisoformat(found.deadlines.get(phase, closes.isoformat()))
        found.deadlines = found.deadlines | {phase: until.isoformat()}
        found.prefers_later_phase = False
        notify_team(portal, action.session, actor, team, f"extended your team's deadline to {in_utc(until)}")
        action.detail = changed(f"deadline of {found.name} in {phase}", before, until)


def take_extension_back(portal: Portal, actor: Actor, team: int, *, phase: str) -> None:
    """What the team has submitted meanwhile stays, unless an organizer withdraws it."""
    with organizing(portal, actor, "extension taken back") as action:
        found = find_team(action.session, team)
        if phase not in found.deadlines:
            raise InputError(f"{found.name} has no later deadline in that phase.")
        before = datetime.fromisoformat(found.deadlines[phase])
        action.detail = changed(f"own deadline of {found.name} in {phase}", before, None)
        found.deadlines = {name: until for name, until in found.deadlines.items() if name != phase}
        notify_team(portal, action.session, actor, team, "taken back your team's later deadline")


def disqualify(portal: Portal, actor: Actor, team: int, *, reason: str | None) -> None:
    """Its entries leave every ranking, and it can submit no more. None reinstates it."""
    with organizing(portal, actor, "team reinstated" if reason is None else "team disqualified") as action:
        if reason is not None and not reason.strip():
            raise InputError("Give the reason. The team will see it.")
        found = find_team(action.session, team)
        if bool(reason) != bool(found.disqualified_for):
            deed = "disqualified your team. The Team tab says why" if reason else "reinstated your team"
            notify_team(portal, action.session, actor, team, deed)
        found.disqualified_for = (reason or "").strip()
        action.detail = f"{found.name}: {reason}" if reason else found.name
        unfinished = select(Run).join(Submission).where(Submission.team_id == team, Run.state.not_in(ENDED))
        for run in action.session.scalars(unfinished) if reason else ():
            run.paid_by = PaidBy.ORGANIZERS
            fail(portal, run, Failure(reason=Reason.CANCELLED))
