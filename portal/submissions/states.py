"""A run's states, and the only ways from one to another."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from enum import Enum, auto

from sqlalchemy import ColumnElement, or_, update
from sqlalchemy.orm import Session

from evaluator.errors import HOLDING_REASONS, Failure, Reason
from evaluator.kinds.faults import fault_of
from evaluator.running.job import Stage
from portal.context import Portal
from portal.store.tables import ENDED, Purpose, Run, State


class Event(Enum):
    ACCEPT_UNCHECKED = auto()
    ACCEPT_COMMIT = auto()
    ACCEPT_OUTPUT = auto()
    PIN = auto()
    LEASE = auto()
    DELIVER = auto()
    SCORE = auto()
    # The rows were replaced while it ran.
    OUTDATE = auto()
    RETRY = auto()
    FAIL = auto()
    SCORE_AGAIN = auto()


TRANSITIONS: dict[State | None, dict[Event, State]] = {
    None: {
        Event.ACCEPT_UNCHECKED: State.CHECKING,
        Event.ACCEPT_COMMIT: State.QUEUED,
        Event.ACCEPT_OUTPUT: State.SCORING,
    },
    State.CHECKING: {Event.PIN: State.QUEUED, Event.RETRY: State.CHECKING, Event.FAIL: State.FAILED},
    State.QUEUED: {Event.LEASE: State.RUNNING, Event.FAIL: State.FAILED},
    State.RUNNING: {Event.DELIVER: State.SCORING, Event.RETRY: State.QUEUED, Event.FAIL: State.FAILED},
    State.SCORING: {
        Event.SCORE: State.SCORED,
        Event.OUTDATE: State.QUEUED,
        Event.RETRY: State.SCORING,
        Event.FAIL: State.FAILED,
    },
    State.SCORED: {Event.SCORE_AGAIN: State.SCORING},
    State.FAILED: {Event.SCORE_AGAIN: State.SCORING},
}
_STAGES = {Event.LEASE: Stage.FETCH, Event.DELIVER: Stage.SCORE, Event.OUTDATE: Stage.CHECK}
# The Hub gets about a day. The others could be the job's own doing, so they get a few tries.
_MOST_RETRIES = {
    Reason.JUDGE_UNAVAILABLE: math.inf,
    Reason.READER_UNAVAILABLE: math.inf,
    Reason.STORAGE_UNAVAILABLE: math.inf,
    Reason.TOKEN_REFUSED: math.inf,
    Reason.ALLOWANCE_SPENT: math.inf,
    Reason.NO_MACHINE: math.inf,
    Reason.MACHINE_UNFIT: 100,
    Reason.DISK_FULL: 6,
    Reason.HUB_UNAVAILABLE: 100,
    Reason.NETWORK_UNAVAILABLE: 6,
    Reason.INTERRUPTED: 1000,
}
_MOST_RETRIES_OTHERWISE = 3
_HELD = datetime(9999, 1, 1, tzinfo=UTC)
_AT_ONCE = (Reason.INTERRUPTED, Reason.RUNNER_LOST)
_LONGEST_WAIT_SECONDS = 900


def new_run(event: Event, **facts: object) -> Run:
    stage = Stage.SCORE if event == Event.ACCEPT_OUTPUT else Stage.CHECK
    return Run(state=TRANSITIONS[None][event], stage=stage, retries={}, **facts)


def advance(run: Run, event: Event) -> None:
    """What held the run up before is forgotten."""
    run.state, run.stage = TRANSITIONS[State(run.state)][event], _STAGES.get(event, run.stage)
    run.reason = run.fault = run.not_before = run.lease_ends_at = None
    run.detail = run.hidden_detail = ""


def fail(portal: Portal, run: Run, failure: Failure) -> None:
    advance(run, Event.FAIL)
    _note(run, failure)
    run.finished_at = portal.now()
    if run.purpose == Purpose.PRIVATE:
        # Another entry may now be the final one.
        portal.database.after_commit(portal.results_changed.send)


def fail_or_retry(portal: Portal, run: Run, failure: Failure) -> None:
    """A platform fault is tried again, ever later. What only an organizer can mend waits for ever."""
    tries = run.retries.get(failure.reason, 0)
    if failure.reason in (Reason.METRIC_FAILED, Reason.COMMIT_UNPROVEN):
        advance(run, Event.RETRY)
        _note(run, failure)
        run.not_before = _HELD
        return
    if failure.reason == Reason.RUNNER_LOST and tries >= _MOST_RETRIES_OTHERWISE:
        run.warnings = [
            *run.warnings,
            f"This job lost its runner {tries + 1} times. It may be what ends them.",
        ]
    # The portal's own disk is nothing that a script could fill again.
    is_ours = run.state == State.SCORING and failure.reason == Reason.DISK_FULL
    most = math.inf if is_ours else _MOST_RETRIES.get(failure.reason, _MOST_RETRIES_OTHERWISE)
    if failure.fault == "participant" or tries >= most:
        fail(portal, run, failure)
        return
    advance(run, Event.RETRY)
    _note(run, failure)
    wait = min(portal.settings.retry_seconds * 2 ** min(tries, 30), _LONGEST_WAIT_SECONDS)
    run.not_before = None if failure.reason in _AT_ONCE else portal.now() + timedelta(seconds=wait)
    run.retries = run.retries | {failure.reason: tries + 1}


def release_held_runs(portal: Portal) -> None:
    """At start-up, when a metric or a token may have been mended."""
    with portal.database.transaction() as session:
        scoring = Reason.METRIC_FAILED, Reason.JUDGE_UNAVAILABLE, Reason.READER_UNAVAILABLE
        stop_waiting(session, [*scoring, *HOLDING_REASONS])


def stop_waiting(session: Session, reasons: Sequence[Reason]) -> None:
    session.execute(
        update(Run).where(Run.state.not_in(ENDED), Run.reason.in_(reasons)).values(not_before=None)
    )


def is_due(portal: Portal) -> ColumnElement[bool]:
    return or_(Run.not_before.is_(None), Run.not_before <= portal.now())


def failure_of(run: Run) -> Failure | None:
    """With the detail that only organizers may see."""
    return Failure(reason=Reason(run.reason), detail=run.hidden_detail or run.detail) if run.reason else None


def _note(run: Run, failure: Failure) -> None:
    run.reason, run.fault = failure.reason, failure.fault
    is_hidden = run.stage in (Stage.RUN, Stage.SCORE) or failure.holds_runner
    # Our own copy of a fixed sentence, never the runner's text.
    told = "" if run.purpose == Purpose.PRIVATE else str(fault_of(failure) or "")
    run.detail, run.hidden_detail = (told, failure.detail) if is_hidden else (failure.detail, "")
