"""What a team may do with a submission once it is in. Organizers may do the same, and are logged."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.errors import Failure, InputError, NotAllowed, Reason
from portal.accounts.actors import Actor
from portal.accounts.audit import add_line
from portal.context import Portal
from portal.store.tables import ENDED, PaidBy, Release, State, Submission
from portal.submissions.admission import BARRED
from portal.submissions.phases import counting_phases
from portal.submissions.states import fail


class Change(BaseModel):
    """What is left out stays as it is."""

    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")

    method: str | None = Field(None, max_length=2000)
    label: str | None = None
    is_final: bool | None = None
    is_withdrawn: bool | None = None


def accessible(session: Session, actor: Actor, submission: int) -> Submission:
    actor.require_user()
    entry = session.get(Submission, submission)
    if entry is None or not (actor.is_organizer or entry.team_id == actor.team_id):
        raise NotAllowed("Your team has no such submission.")
    return entry


def cancel(portal: Portal, actor: Actor, submission: int) -> None:
    """The runner learns of it at its next heartbeat, and kills the job."""
    with _changing(portal, actor, submission, "run cancelled") as (_, entry):
        run, is_own = entry.runs[-1], entry.team_id == actor.team_id
        if run.state in ENDED or (run.state == State.SCORING and not actor.is_organizer):
            raise InputError("This run has ended or is being scored, so it cannot be cancelled.")
        if is_own and run.paid_by == PaidBy.ORGANIZERS and not actor.is_organizer:
            raise NotAllowed("The organizers started this run, so only they can cancel it.")
        run.paid_by = run.paid_by if is_own else PaidBy.ORGANIZERS
        fail(portal, run, Failure(reason=Reason.CANCELLED))


def change_entry(portal: Portal, actor: Actor, submission: int, change: Change) -> None:
    wanted = change.model_dump(exclude_none=True)
    with _changing(portal, actor, submission, "entry changed", f": {wanted}") as (session, entry):
        task = portal.challenge.config.task(entry.task)
        if change.label and change.label not in task.labels:
            raise InputError(f"The labels of this task are: {', '.join(task.labels) or 'none'}.")
        is_released = session.scalar(select(Release.number).where(Release.task == entry.task).limit(1))
        counts = entry.phase in counting_phases(portal)
        if wanted.keys() & {"is_final", "is_withdrawn"} and is_released and counts and not actor.is_organizer:
            raise InputError(
                "The results are released, so only the organizers can change which entries count."
            )
        if change.is_withdrawn is not None:
            if entry.is_barred and not actor.is_organizer:
                raise NotAllowed(BARRED)
            entry.is_barred = change.is_withdrawn and actor.is_organizer
        if change.is_final and not entry.is_final:
            if entry.is_withdrawn or not counts or all(run.state == State.FAILED for run in entry.runs):
                raise InputError(
                    "A final entry cannot be withdrawn, failed, or from a phase that does not count."
                )
            own = select(Submission).filter_by(team_id=entry.team_id, task=entry.task, is_final=True)
            chosen = session.scalars(own).all()
            if task.final_entries == 1:
                for other in chosen:
                    other.is_final = False
            elif len(chosen) >= task.final_entries:
                raise InputError(
                    f"A team may choose {task.final_entries} final entries. Take one back first."
                )
        for name, value in wanted.items():
            setattr(entry, name, value)
        entry.is_final = entry.is_final and not entry.is_withdrawn


@contextmanager
def _changing(
    portal: Portal, actor: Actor, submission: int, action: str, detail: str = ""
) -> Iterator[tuple[Session, Submission]]:
    with portal.database.transaction() as session:
        yield session, accessible(session, actor, submission)
        if actor.is_organizer:
            add_line(portal, session, actor, action, f"submission {submission}{detail}")
    portal.results_changed.send()
