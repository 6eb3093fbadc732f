"""How the queue and the runners are doing."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import func, select

from evaluator.errors import Failure, Reason
from evaluator.limits import MB
from evaluator.paths import home
from evaluator.running.budget import GB
from evaluator.running.job import RunnerStatus
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.store.room import free_bytes
from portal.store.tables import ENDED, Run, State

_SPARE_MB = 64
_FIXES = {
    Reason.TOKEN_REFUSED: "Replace it on the portal and on each runner, as docs/deployment.md says.",
    Reason.ALLOWANCE_SPENT: "Raise the limit in the account's billing settings, or wait for its renewal.",
    Reason.NO_MACHINE: "The runner keeps asking.",
    Reason.DISK_FULL: "Free some space.",
    Reason.COMMIT_UNPROVEN: "Search Submissions for commit_unproven, and accept or cancel each.",
}


@dataclass(frozen=True)
class RunnerHealth:
    name: str
    last_seen: datetime
    is_online: bool
    submissions: list[int]
    note: str


@dataclass(frozen=True)
class Health:
    open_runs: dict[str, int]
    oldest_waiting: datetime | None
    platform_faults_today: int
    runners: list[RunnerHealth]
    problems: list[str]
    room: str


def health(portal: Portal, actor: Actor) -> Health:
    actor.require_organizer()
    states = select(Run.state, func.count()).where(Run.state.not_in(ENDED)).group_by(Run.state)
    faults = (
        Run.state == State.FAILED,
        Run.fault == "platform",
        Run.finished_at > portal.now() - timedelta(days=1),
    )
    with portal.database.reading() as session:
        running = session.execute(
            select(Run.runner, Run.submission_id).where(Run.state == State.RUNNING)
        ).all()
        return Health(
            {state: count for state, count in session.execute(states)},  # noqa: C416
            session.scalar(select(func.min(Run.created_at)).where(Run.state == State.QUEUED)),
            session.execute(select(func.count()).where(*faults)).scalar_one(),
            [
                RunnerHealth(
                    name,
                    seen,
                    _is_recent(portal, seen),
                    [n for runner, n in running if runner == name],
                    portal.runner_statuses.get(name, RunnerStatus()).note,
                )
                for name, seen in sorted(portal.runners.copy().items())
            ],
            problems(portal, actor),
            describe_room(portal),
        )


def problems(portal: Portal, actor: Actor) -> list[str]:
    """What holds runs up until an organizer acts."""
    actor.require_organizer()
    is_open = Run.state.in_([state for state in State if state not in ENDED])
    held = select(Run.reason, func.max(Run.hidden_detail), func.count()).group_by(Run.reason)
    with portal.database.reading() as session:
        found = session.execute(held.where(is_open, Run.reason.in_(_FIXES))).all()
    said = [portal.backups.problem] if portal.backups else []
    for reason, detail, count in found:
        failure = Failure(reason=Reason(str(reason)), detail=detail)
        said.append(f"{failure.message} {_FIXES[failure.reason]} Runs that wait, at no cost: {count:,}.")
    for name, status in sorted(portal.runner_statuses.copy().items()):
        said += [f"{name} takes no job. {status.problem}"] * bool(status.problem and is_online(portal, name))
    if not has_room(portal):
        said.append("No job is given out, since the portal's disk has no room for its output.")
    return list(filter(None, said))


def measure_room(portal: Portal) -> None:
    on_space = home() if portal.settings.space_host else None
    portal.free_bytes = free_bytes(portal.database.path.parent, on_space=on_space)


def has_room(portal: Portal) -> bool:
    largest = max(task.limits.output_mb for task in portal.challenge.config.tasks)
    return portal.free_bytes > (largest + _SPARE_MB) * MB


def describe_room(portal: Portal) -> str:
    own = f"{portal.free_bytes / GB:,.1f} GB of the portal's disk are free."
    return (
        f"{own} The storage holds {portal.backups.stored_bytes / GB:,.1f} GB of runs."
        if portal.backups
        else own
    )


def has_runner(portal: Portal) -> bool:
    return any(is_at_work(portal, runner) for runner in portal.runners.copy())


def is_at_work(portal: Portal, runner: str) -> bool:
    return is_online(portal, runner) and not portal.runner_statuses.get(runner, RunnerStatus()).problem


def is_online(portal: Portal, runner: str) -> bool:
    return runner in portal.runners and _is_recent(portal, portal.runners[runner])


def _is_recent(portal: Portal, seen: datetime) -> bool:
    return portal.now() - seen < timedelta(seconds=max(30, portal.settings.lease_seconds))
