"""What a team has left. It is counted from the runs each time, so no counter can drift."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session, defer

from evaluator.challenge.config import Task
from evaluator.challenge.rules import Quota, in_utc
from evaluator.errors import InputError, Reason
from portal.accounts.memberships import is_carried_by
from portal.runs.summary import costs
from portal.store.tables import ENDED, PaidBy, Run, Submission, Team

_DAY = timedelta(hours=24)


@dataclass(frozen=True)
class Usage:
    quota: Quota
    total: int
    # The arrivals of the last 24 hours, oldest first.
    daily: list[datetime]
    failed_rehearsals: list[datetime]
    at_once: int
    extra_runs: int
    # Of the total, those that its members have brought from teams that they left.
    carried: int = 0


def is_failed_rehearsal(run: Run) -> bool:
    """A script can feign a download's failure, fill a disk or break a tool, so those count in the end too."""
    may_be_feigned = Reason.NETWORK_UNAVAILABLE, Reason.DISK_FULL, Reason.TOOL_FAILED
    is_own = run.fault == "participant" or run.reason in may_be_feigned
    return run.runner is not None and is_own and run.paid_by != PaidBy.ORGANIZERS and not costs(run)


def usage(session: Session, team: Team, task: Task, phase: str, now: datetime) -> Usage:
    """A team's own runs count, and those that its members have shared in teams that they left."""
    is_own = Submission.team_id == team.id
    is_carried = is_carried_by(session, [member.id for member in team.members])
    query = select(Run, Submission.phase, is_own).join(Submission).options(defer(Run.record))
    query = query.where(is_own | is_carried, Submission.task == task.number, Run.paid_by != PaidBy.ORGANIZERS)
    found = session.execute(query.order_by(Run.created_at)).all()
    runs = [run for run, _, _ in found]
    own_runs = {run for run, _, own in found if own}
    paid = [run for run, name, _ in found if costs(run) and run.paid_by == PaidBy.QUOTA and name == phase]
    failed = [run.created_at for run in runs if is_failed_rehearsal(run)]
    granted = sum(costs(run) and run.paid_by == PaidBy.GRANT for run in own_runs)
    return Usage(
        quota=task.quota,
        total=len(paid),
        daily=[run.created_at for run in paid if run.created_at > now - _DAY],
        failed_rehearsals=[arrival for arrival in failed if arrival > now - _DAY],
        at_once=sum(run.state not in ENDED for run in runs),
        extra_runs=team.extra_runs.get(str(task.number), 0) - granted,
        carried=sum(run not in own_runs for run in paid),
    )


def payer(used: Usage) -> PaidBy:
    """What one more run would be taken from. Raises if there is nothing."""
    quota = used.quota
    if used.at_once >= quota.at_once:
        raise InputError(f"Your team may have {quota.at_once} runs of this task open. Wait, or cancel one.")
    if used.total >= quota.total:
        problem = f"Your team has used all {quota.total} runs of this task in this phase."
    elif len(used.daily) >= quota.daily:
        problem = f"Your team has used its {quota.daily} runs for 24 hours. {_next(used)}"
    elif len(used.failed_rehearsals) >= (most := quota.failed_rehearsals):
        problem = (
            f"{most} of your team's rehearsals failed within 24 hours. "
            f"{_next(used)} `medvqa validate` rehearses on your own machine."
        )
    else:
        return PaidBy.QUOTA
    if used.extra_runs > 0 and len(used.failed_rehearsals) < quota.failed_rehearsals + used.extra_runs:
        return PaidBy.GRANT
    raise InputError(problem)


def next_free(used: Usage) -> datetime | None:
    """When the limits for 24 hours next allow a run. None unless one of them is what has been reached."""
    quota = used.quota
    limits = (used.daily, quota.daily), (used.failed_rehearsals, quota.failed_rehearsals)
    oldest = [arrivals[-most] for arrivals, most in limits if len(arrivals) >= most]
    if not oldest or used.total >= quota.total or used.at_once >= quota.at_once:
        return None
    return max(oldest) + _DAY + timedelta(minutes=1)


def _next(used: Usage) -> str:
    free_at = next_free(used)
    return f"The next is free at {in_utc(free_at)}." if free_at else ""
