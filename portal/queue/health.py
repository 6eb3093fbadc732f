"""How the queue and the runners are doing."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import func, select

from evaluator.errors import Failure, Reason
from evaluator.limits import MB
from evaluator.messages import Message, OnServer
from evaluator.paths import home
from evaluator.running.budget import GB
from evaluator.running.job import RunnerStatus
from portal.accounts.actors import Actor
from portal.context import Portal
from portal.store.room import free_bytes
from portal.store.tables import ENDED, Run, State, Step, StepState, Submission

_SPARE_MB = 64
_FIXES = {
    Reason.TOOL_FAILED: (
        "The run's hidden log has the cause. Mend it, then restart the portal or save the file in Set-up."
    ),
    Reason.TOKEN_REFUSED: "Replace it on the portal and on each runner, as the manual says under Deployment.",
    Reason.ALLOWANCE_SPENT: "Raise the limit in the account's billing settings, or wait for its renewal.",
    Reason.NO_MACHINE: "The runner keeps asking.",
    Reason.DISK_FULL: "Free some space.",
    Reason.ENDPOINT_REFUSED: "A mended key needs a restart. Endpoints are listed under Results.",
    Reason.BUDGET_SPENT: "Raise it under Results, where endpoints are listed.",
    Reason.COMMIT_UNPROVEN: "Search Submissions for “held”, and accept or cancel each.",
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
            select(Step.runner, Run.submission_id).join(Run).where(Step.state == StepState.RUNNING).distinct()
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
                    portal.runners.statuses.get(name, RunnerStatus()).note,
                )
                for name, seen in sorted(portal.runners.last_seen.copy().items())
            ],
            problems(portal, actor),
            describe_room(portal),
        )


def problems(portal: Portal, actor: Actor) -> list[str]:
    """What holds runs up until an organizer acts."""
    actor.require_organizer()
    is_put_off = Step.state.in_([StepState.WAITING, StepState.HELD]), Step.reason.in_(_FIXES)
    by_reason = select(Step.reason, func.max(Step.hidden_detail), func.count(Step.run_id.distinct()))
    with portal.database.reading() as session:
        put_off = session.execute(by_reason.where(*is_put_off).group_by(Step.reason)).all()
        waiting_tasks = set(
            session.scalars(select(Submission.task).join(Run).where(Run.state == State.QUEUED))
        )
    messages = [portal.backups.problem] if portal.backups and portal.backups.problem else []
    if portal.lock_problem:
        fix = OnServer(
            f"{portal.lock_problem[:500]} "
            "Run `medvqa lock` on a machine that reaches the package index, and restart or deploy again."
        )
        cause = "Runners may install other versions than each other, since the packages could not be locked. "
        messages.append(Message(cause, fix))
    for reason, detail, count in put_off:
        failure = Failure(reason=Reason(str(reason)), detail=detail)
        messages.append(f"{failure.message} {_FIXES[failure.reason]} Runs that wait, at no cost: {count:,}.")
    online = {
        name: status for name, status in portal.runners.statuses.copy().items() if is_online(portal, name)
    }
    messages += [
        f"{name} takes no job. {status.problem}" for name, status in sorted(online.items()) if status.problem
    ]
    for task in portal.challenge.config.tasks:
        lacks_gpus = online and all(0 < status.gpus < task.limits.gpus for status in online.values())
        if lacks_gpus and task.number in waiting_tasks:
            messages.append(
                f"Task {task.number} needs {task.limits.gpus} GPUs for a step, and no runner has so many."
            )
    if not has_room(portal):
        messages.append("No job is given out, since the portal's disk has no room for its output.")
    return messages


def measure_room(portal: Portal) -> None:
    on_space = home() if portal.settings.space_host else None
    portal.files.free_bytes = free_bytes(portal.database.path.parent, on_space=on_space)


def has_room(portal: Portal) -> bool:
    largest = max(task.limits.output_mb for task in portal.challenge.config.tasks)
    return portal.files.free_bytes > (largest + _SPARE_MB) * MB


def describe_room(portal: Portal) -> str:
    own = f"{portal.files.free_bytes / GB:,.1f} GB of the portal's disk are free."
    return (
        f"{own} The storage holds {portal.backups.stored_bytes / GB:,.1f} GB of runs."
        if portal.backups
        else own
    )


def has_runner(portal: Portal) -> bool:
    return any(is_at_work(portal, runner) for runner in portal.runners.last_seen.copy())


def is_at_work(portal: Portal, runner: str) -> bool:
    return is_online(portal, runner) and not portal.runners.statuses.get(runner, RunnerStatus()).problem


def may_be_at_work(portal: Portal, runner: str) -> bool:
    """Just after the portal's start, a runner has had no time to be heard of."""
    is_unheard = runner not in portal.runners.last_seen and _is_recent(portal, portal.runners.since)
    return is_unheard or is_at_work(portal, runner)


def is_online(portal: Portal, runner: str) -> bool:
    return runner in portal.runners.last_seen and _is_recent(portal, portal.runners.last_seen[runner])


def _is_recent(portal: Portal, seen: datetime) -> bool:
    return portal.now() - seen < timedelta(seconds=max(30, portal.settings.lease_seconds))
