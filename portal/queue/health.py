"""How the queue and the runners are doing."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import func, select

from portal.accounts.actors import Actor
from portal.context import Portal
from portal.store.tables import ENDED, Run, State


@dataclass(frozen=True)
class RunnerHealth:
    name: str
    last_seen: datetime
    is_online: bool
    submissions: list[int]


@dataclass(frozen=True)
class Health:
    open_runs: dict[str, int]
    oldest_waiting: datetime | None
    platform_faults_today: int
    runners: list[RunnerHealth]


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
                    name, seen, _is_recent(portal, seen), [n for runner, n in running if runner == name]
                )
                for name, seen in sorted(portal.runners.copy().items())
            ],
        )


def has_runner(portal: Portal) -> bool:
    return any(_is_recent(portal, seen) for seen in portal.runners.copy().values())


def is_online(portal: Portal, runner: str) -> bool:
    return runner in portal.runners and _is_recent(portal, portal.runners[runner])


def _is_recent(portal: Portal, seen: datetime) -> bool:
    return portal.now() - seen < timedelta(seconds=max(30, portal.settings.lease_seconds))
