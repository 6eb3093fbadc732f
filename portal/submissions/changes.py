"""What a team may do with a submission once it is in. Organizers may do the same, and are logged."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy.orm import Session

from evaluator.errors import Failure, InputError, NotAllowed, Reason
from portal.accounts.actors import Actor
from portal.accounts.audit import add_line, differences
from portal.accounts.notifying import notify_team
from portal.accounts.teams import is_teams_repo
from portal.context import Portal
from portal.entrants.facts import Training
from portal.runs.steps import fail
from portal.store.tables import ENDED, PaidBy, Purpose, State, Submission
from portal.submissions.admission import BARRED
from portal.submissions.choices import awaits_release, choose_as_final, why_choice_is_fixed
from portal.submissions.rounds import round_with
from portal.submissions.visibility import visible_runs

NO_SUCH_SUBMISSION = "Your team has no such submission."


class Change(BaseModel):
    """What is left out stays as it is."""

    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")

    method: str | None = Field(None, max_length=2000)
    label: str | None = None
    training: Training | None = Field(None, description="Whether the model was trained for this benchmark")
    is_final: bool | None = None
    is_withdrawn: bool | None = None


def accessible(session: Session, actor: Actor, submission: int) -> Submission:
    actor.require_user()
    entry = session.get(Submission, submission)
    if entry is None or not (actor.is_organizer or entry.team_id == actor.team_id):
        raise NotAllowed(NO_SUCH_SUBMISSION)
    return entry


def cancel(portal: Portal, actor: Actor, submission: int) -> None:
    """The runner learns of it at its next heartbeat, and kills the job."""
    with _changing(portal, actor, submission, "run cancelled") as (session, entry):
        run, is_own = visible_runs(actor, entry)[-1], entry.team_id == actor.team_id
        if run.state in ENDED or (run.state == State.SCORING and not actor.is_organizer):
            raise InputError("This run has ended or is being scored, so it cannot be cancelled.")
        if is_own and run.paid_by == PaidBy.ORGANIZERS and not actor.is_organizer:
            raise NotAllowed("The organizers started this run, so only they can cancel it.")
        run.paid_by = run.paid_by if is_own else PaidBy.ORGANIZERS
        # A run that a tool has held ends by that fault, which costs its team nothing.
        is_held_by_tool = run.reason == Reason.TOOL_FAILED
        fail(portal, run, Failure(reason=Reason.TOOL_FAILED if is_held_by_tool else Reason.CANCELLED))
        # How a final run ended is not for a team to know.
        if run.purpose != Purpose.PRIVATE:
            notify_team(portal, session, actor, entry.team_id, f"cancelled the run of submission {entry.id}")


def change_entry(portal: Portal, actor: Actor, submission: int, change: Change) -> None:
    wanted = change.model_dump(exclude_none=True)
    with _changing(portal, actor, submission, "submission changed") as (session, entry):
        task = portal.challenge.config.task(entry.task)
        if change.label and change.label not in task.labels:
            raise InputError(f"The labels of this task are: {', '.join(task.labels) or 'none'}.")
        round_ = round_with(portal.challenge, task, entry.phase)
        changes_finals = change.is_final is not None or change.is_withdrawn is not None
        is_teams_choice = changes_finals and not actor.is_organizer
        if round_ and is_teams_choice and (why := why_choice_is_fixed(portal, session, entry.team, round_)):
            raise InputError(why)
        if round_ and is_teams_choice and awaits_release(portal, session, entry, round_):
            raise InputError(
                "It came before the last cut-off, and stays as it is until its results are released."
            )
        is_anothers_model = (
            round_
            and round_.ranks_models
            and entry.repo_id
            and not is_teams_repo(session, actor, entry.repo_id)
        )
        if change.is_final and is_anothers_model and not actor.is_organizer:
            raise NotAllowed("Only its owners and the organizers choose a model's final submission.")
        for deed in _deeds(entry, change):
            notify_team(portal, session, actor, entry.team_id, deed)
        if change.is_withdrawn is not None:
            if entry.is_barred and not actor.is_organizer:
                raise NotAllowed(BARRED)
            entry.is_barred = change.is_withdrawn and actor.is_organizer
        if change.is_final:
            choose_as_final(session, entry, round_)
        if change.training is not None:
            entry.model = entry.model | {"training": wanted.pop("training")}
        for name, value in wanted.items():
            setattr(entry, name, value)
        entry.is_final = entry.is_final and not entry.is_withdrawn


def _deeds(submission: Submission, change: Change) -> Iterator[str]:
    """What the change does to the submission as it now is, in the words of a notice."""
    named = f"submission {submission.id}"
    if change.is_withdrawn not in (None, submission.is_withdrawn):
        if not change.is_withdrawn:
            yield f"restored {named}"
        else:
            yield (
                f"withdrawn {named}, your team's choice as final"
                if submission.is_final
                else f"withdrawn {named}"
            )
    if change.is_final not in (None, submission.is_final):
        yield f"chosen {named} as final" if change.is_final else f"taken back {named} as final"
    described = (
        (change.method, submission.method),
        (change.label, submission.label),
        (change.training, submission.model.get("training") or ""),
    )
    if any(new not in (None, old) for new, old in described):
        yield f"changed the description of {named}"


@contextmanager
def _changing(
    portal: Portal, actor: Actor, submission: int, action: str
) -> Iterator[tuple[Session, Submission]]:
    with portal.database.transaction() as session:
        entry = accessible(session, actor, submission)
        before = _logged_facts(entry)
        yield session, entry
        if actor.is_organizer:
            lines = [f"submission {submission}", *differences(before, _logged_facts(entry))]
            add_line(portal, session, actor, action, "\n".join(lines))
    portal.signals.results_changed.send()


def _logged_facts(submission: Submission) -> dict[str, object]:
    return {
        "method": submission.method,
        "label": submission.label,
        "training": submission.model.get("training"),
        "final": submission.is_final,
        "withdrawn": submission.is_withdrawn,
    }
