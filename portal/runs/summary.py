"""What a run's steps say of the run: its state, its failure, its record and what it costs."""

from collections.abc import Sequence

from evaluator.errors import Failure, Reason
from evaluator.running.job import Record, Stage, joined_record
from portal.store.tables import PaidBy, Run, State, Step, StepKind, StepState

# A script chooses when each shard ends, so its team is told only of quarters.
_PERCENT_STEP = 25


def steps_of(run: Run, kind: StepKind) -> list[Step]:
    return [step for step in run.steps if step.kind == kind]


def own_steps(run: Run) -> list[Step]:
    """In the order in which they are taken. Rescoring steps are left out."""
    return [step for kind in StepKind if kind != StepKind.RESCORE for step in steps_of(run, kind)]


def current_step(run: Run) -> Step:
    """The step that has failed, or else one that is at work, or else the next, or else the last."""
    steps = own_steps(run)
    for states in ([StepState.FAILED], [StepState.RUNNING], [StepState.WAITING, StepState.HELD]):
        for step in steps:
            if step.state in states:
                return step
    return steps[-1]


def summarise(run: Run) -> None:
    current, shards = current_step(run), steps_of(run, StepKind.ANSWER)
    run.state, run.stage, run.percent_answered = _state_of(current), current.stage, None
    run.reason, run.fault = current.reason, current.fault
    run.detail, run.hidden_detail = current.detail, current.hidden_detail
    run.runner = next((step.runner for step in steps_of(run, StepKind.PREPARE)), None)
    if len(shards) > 1 and current.kind == StepKind.ANSWER and run.state != State.FAILED:
        # Its team sees one run, and not when each shard begins, ends or waits.
        done = sum(shard.state == StepState.DONE for shard in shards)
        run.state, run.stage = State.RUNNING, Stage.RUN
        run.percent_answered = 100 * done // len(shards) // _PERCENT_STEP * _PERCENT_STEP
    run.record = _record_of(run, shards).model_dump(mode="json")


def failure_of(run: Run | Step) -> Failure | None:
    """With the detail that only organizers may see."""
    return Failure(reason=Reason(run.reason), detail=run.hidden_detail or run.detail) if run.reason else None


def costs(run: Run) -> bool:
    """Whether it uses quota. An open run holds its place until it is known how it ends."""
    if run.paid_by == PaidBy.ORGANIZERS or run.reason in (Reason.METRIC_FAILED, Reason.TOOL_FAILED):
        return False
    if run.state != State.FAILED:
        return True
    if run.reason == Reason.CANCELLED:
        return run.hidden_started_at is not None
    # What counts is the try that failed. An earlier one may have met the hidden rows, and been interrupted.
    return run.fault == "participant" and run.stage in (Stage.RUN, Stage.SCORE)


def _state_of(current: Step) -> State:
    if current.state == StepState.FAILED:
        return State.FAILED
    if current.kind == StepKind.CHECK:
        return State.CHECKING
    if current.kind == StepKind.SCORE:
        return State.SCORED if current.state == StepState.DONE else State.SCORING
    return State.RUNNING if current.state == StepState.RUNNING else State.QUEUED


def _record_of(run: Run, shards: Sequence[Step]) -> Record:
    records = {step: Record.model_validate(step.record) for step in own_steps(run)}
    record = next((records[step] for step in steps_of(run, StepKind.PREPARE)), Record())
    is_answering = run.percent_answered is not None
    answered = [records[shard] for shard in shards if Stage.RUN in records[shard].seconds]
    if not is_answering:
        record = joined_record(record, answered)
    seconds = dict(record.seconds)
    for step in steps_of(run, StepKind.SCORE):
        seconds |= records[step].seconds
    paid = [own.cost_usd for own in records.values() if own.cost_usd is not None]
    return record.model_copy(update={"seconds": seconds, "cost_usd": round(sum(paid), 2) if paid else None})
