"""How a run ends unscored, or goes back to wait."""

from datetime import timedelta

from sqlalchemy import ColumnElement, or_

from evaluator.errors import Failure, Reason
from evaluator.running.job import Stage
from portal.context import Portal
from portal.store.tables import Run, State

# The Hub gets about a day. The others could be the job's own doing, so they get a few tries.
_MOST_RETRIES = {Reason.HUB_UNAVAILABLE: 100, Reason.NETWORK_UNAVAILABLE: 6, Reason.INTERRUPTED: 1000}
_MOST_RETRIES_OTHERWISE = 3
_AT_ONCE = (Reason.INTERRUPTED, Reason.RUNNER_LOST)
_LONGEST_WAIT_SECONDS = 900


def fail_or_retry(portal: Portal, run: Run, failure: Failure, *, retry_as: State) -> None:
    """A platform fault is tried again, ever later, but not for ever: a run always ends."""
    tries = run.retries.get(failure.reason, 0)
    if failure.reason == Reason.RUNNER_LOST and tries >= _MOST_RETRIES_OTHERWISE:
        run.warnings = [
            *run.warnings,
            f"This job lost its runner {tries + 1} times. It may be what ends them.",
        ]
    if failure.fault == "participant" or tries >= _MOST_RETRIES.get(failure.reason, _MOST_RETRIES_OTHERWISE):
        fail(portal, run, failure)
        return
    _note(run, failure)
    wait = min(portal.settings.retry_seconds * 2**tries, _LONGEST_WAIT_SECONDS)
    run.not_before = None if failure.reason in _AT_ONCE else portal.now() + timedelta(seconds=wait)
    run.retries = run.retries | {failure.reason: tries + 1}
    run.state = retry_as


def is_due(portal: Portal) -> ColumnElement[bool]:
    return or_(Run.not_before.is_(None), Run.not_before <= portal.now())


def fail(portal: Portal, run: Run, failure: Failure) -> None:
    _note(run, failure)
    run.state, run.finished_at = State.FAILED, portal.now()


def clear_failure(run: Run) -> None:
    run.reason = run.fault = run.not_before = None
    run.detail = run.hidden_detail = ""


def _note(run: Run, failure: Failure) -> None:
    run.reason, run.fault, run.lease_ends_at = failure.reason, failure.fault, None
    is_hidden = run.stage in (Stage.RUN, Stage.SCORE)
    run.detail, run.hidden_detail = ("", failure.detail) if is_hidden else (failure.detail, "")
