"""The only ways in which a run's steps change. Each ends by deriving the run's state anew."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, or_, update
from sqlalchemy.orm import Session

from evaluator.errors import HOLDING_REASONS, Failure, Reason
from evaluator.kinds.faults import fault_of
from evaluator.running.job import Stage
from portal.context import Portal
from portal.runs.retrying import NEED_AN_ORGANIZER, NoRetry, next_try
from portal.runs.summary import current_step, own_steps, steps_of, summarise
from portal.store.tables import Purpose, Run, Step, StepKind, StepState

_FIRST_STAGES = {
    StepKind.CHECK: Stage.CHECK,
    StepKind.PREPARE: Stage.CHECK,
    StepKind.ANSWER: Stage.RUN,
    StepKind.SCORE: Stage.SCORE,
    StepKind.RESCORE: Stage.SCORE,
}
_WARN_AFTER_LOST_RUNNERS = 4
_ENDS_RUNNERS = (
    f"A step of this run has lost its runner {_WARN_AFTER_LOST_RUNNERS} times. It may be what ends them."
)


def new_step(kind: StepKind, state: StepState = StepState.PLANNED, **facts: object) -> Step:
    blank = {
        "retries": {},
        "record": {},
        "detail": "",
        "hidden_detail": "",
        "script_seconds": 0,
        "output_bytes": 0,
    }
    return Step(kind=kind, state=state, stage=_FIRST_STAGES[kind], **blank, **facts)


def new_run(first: StepKind, **facts: object) -> Run:
    """With its steps from `first` on. Its shards are planned when a runner takes it."""
    kinds = [StepKind.CHECK, StepKind.PREPARE, StepKind.SCORE]
    run = Run(steps=[new_step(kind) for kind in kinds[kinds.index(first) :]], **facts)
    _go_on(run)
    return run


def plan_shards(run: Run, checksums: Sequence[str]) -> None:
    """Replaces the run's answer steps. It must be prepared for them anew."""
    for shard in steps_of(run, StepKind.ANSWER):
        run.steps.remove(shard)
    for number, checksum in enumerate(checksums):
        run.steps.append(new_step(StepKind.ANSWER, shard=number, inputs_checksum=checksum))
    for step in own_steps(run):
        if step.kind != StepKind.CHECK:
            _move(step, StepState.PLANNED)
            step.stage = _FIRST_STAGES[StepKind(step.kind)]
    _go_on(run)


def start(step: Step, stage: Stage) -> None:
    """For a step that has been given a lease."""
    _move(step, StepState.RUNNING)
    step.stage, step.script_seconds = stage, 0
    summarise(step.run)


def finish(portal: Portal, step: Step) -> None:
    _move(step, StepState.DONE)
    if step.kind == StepKind.SCORE:
        step.run.finished_at = portal.now()
    _go_on(step.run)


def try_now(step: Step) -> None:
    """For a step that waits or is held, or a scoring step that has ended."""
    _move(step, StepState.WAITING)
    step.retries, step.stage = {}, _FIRST_STAGES[StepKind(step.kind)]
    summarise(step.run)


def fail(portal: Portal, run: Run, failure: Failure, step: Step | None = None) -> None:
    """Ends the run, by default at its current step. The runners of its other steps lose their leases."""
    step = step or current_step(run)
    for other in own_steps(run):
        if other.state != StepState.DONE:
            _move(other, StepState.PLANNED)
    _move(step, StepState.FAILED, failure)
    summarise(run)
    run.finished_at = portal.now()
    if run.purpose == Purpose.PRIVATE:
        # Another submission may now be the final one.
        portal.database.after_commit(portal.signals.results_changed.send)


def fail_or_retry(portal: Portal, step: Step, failure: Failure) -> None:
    run, tries = step.run, step.retries.get(failure.reason, 0)
    wait = next_try(StepKind(step.kind), failure, tries, portal.settings.retry_seconds)
    if wait is NoRetry.FAIL:
        fail(portal, run, failure, step)
        return
    if wait is NoRetry.HOLD:
        reason = failure.reason if failure.reason in NEED_AN_ORGANIZER else Reason.METRIC_FAILED
        _move(step, StepState.HELD, Failure(reason=reason, detail=failure.detail))
    else:
        _move(step, StepState.WAITING, failure)
        step.not_before = portal.now() + wait
        step.retries = step.retries | {failure.reason: tries + 1}
        step.script_seconds = 0
    if failure.reason == Reason.RUNNER_LOST and tries + 1 == _WARN_AFTER_LOST_RUNNERS:
        run.flags = list(dict.fromkeys([*run.flags, _ENDS_RUNNERS]))
    summarise(run)


def release_held_steps(portal: Portal) -> None:
    """At start-up, when a metric, a tool, a token or a key may have been mended."""
    with portal.database.transaction() as session:
        scoring = Reason.METRIC_FAILED, Reason.JUDGE_UNAVAILABLE, Reason.READER_UNAVAILABLE
        stop_waiting(session, [*scoring, Reason.TOOL_FAILED, Reason.ENDPOINT_REFUSED, *HOLDING_REASONS])


def stop_waiting(session: Session, reasons: Sequence[Reason]) -> None:
    """The steps keep their reasons until they have been tried, so no run's state changes."""
    is_put_off = Step.state.in_([StepState.WAITING, StepState.HELD]) & Step.reason.in_(reasons)
    session.execute(update(Step).where(is_put_off).values(state=StepState.WAITING, not_before=None))


def is_due(portal: Portal) -> ColumnElement[bool]:
    """For a query of steps."""
    has_waited = or_(Step.not_before.is_(None), Step.not_before <= portal.now())
    return (Step.state == StepState.WAITING) & has_waited


def _go_on(run: Run) -> None:
    """Lets the steps of the first kind that is not done begin."""
    unfinished = [step for step in own_steps(run) if step.state != StepState.DONE]
    for step in unfinished:
        if step.kind == unfinished[0].kind and step.state == StepState.PLANNED:
            step.state = StepState.WAITING
    summarise(run)


def _move(step: Step, state: StepState, failure: Failure | None = None) -> None:
    """What held the step up before is forgotten."""
    step.state, step.not_before = state, None
    step.reason, step.fault = (failure.reason, failure.fault) if failure else (None, None)
    step.detail = step.hidden_detail = ""
    if failure is None:
        return
    if step.stage not in (Stage.RUN, Stage.SCORE) and not failure.holds_runner:
        step.detail = failure.detail
        return
    step.hidden_detail = failure.detail
    if step.run.purpose != Purpose.PRIVATE:
        # Our own copy of a fixed sentence, never the runner's text.
        step.detail = str(fault_of(failure) or "")
