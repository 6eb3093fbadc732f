"""The one retry policy, for every kind of step."""

import math
from datetime import timedelta
from enum import Enum, auto
from typing import NamedTuple

from evaluator.errors import Failure, Reason
from portal.store.tables import StepKind


class _Tries(NamedTuple):
    most: float
    # So many follow at once. The others wait ever longer.
    at_once: int = 0


_ENDLESS = _Tries(math.inf)
_TRIES = {
    # Only an organizer or time can mend these.
    Reason.JUDGE_UNAVAILABLE: _ENDLESS,
    Reason.READER_UNAVAILABLE: _ENDLESS,
    Reason.STORAGE_UNAVAILABLE: _ENDLESS,
    Reason.TOKEN_REFUSED: _ENDLESS,
    Reason.ALLOWANCE_SPENT: _ENDLESS,
    Reason.NO_MACHINE: _ENDLESS,
    # About a day.
    Reason.HUB_UNAVAILABLE: _Tries(100),
    Reason.MACHINE_UNFIT: _Tries(100),
    Reason.ENDPOINT_UNAVAILABLE: _Tries(100),
    # A script could feign these.
    Reason.DISK_FULL: _Tries(6),
    Reason.NETWORK_UNAVAILABLE: _Tries(6),
    Reason.INTERRUPTED: _Tries(1000, at_once=1000),
    # A machine that is pre-empted may have no time to say so. The job could also be what ends its runners.
    Reason.RUNNER_LOST: _Tries(1000, at_once=20),
}
_OTHERWISE = _Tries(3)
NEED_AN_ORGANIZER = (
    Reason.METRIC_FAILED,
    Reason.TOOL_FAILED,
    Reason.COMMIT_UNPROVEN,
    Reason.ENDPOINT_REFUSED,
    Reason.BUDGET_SPENT,
)
_LONGEST_WAIT_SECONDS = 900
# The next run would meet these too.
OUTAGES = [reason for reason, tries in _TRIES.items() if tries == _ENDLESS] + [Reason.DISK_FULL]


class NoRetry(Enum):
    FAIL = auto()
    HOLD = auto()


def next_try(kind: StepKind, failure: Failure, tries: int, first_wait_seconds: float) -> timedelta | NoRetry:
    """How long a step waits after this failure. `tries` counts its earlier failures of the same reason."""
    if failure.fault == "participant":
        return NoRetry.FAIL
    if failure.reason in NEED_AN_ORGANIZER:
        return NoRetry.HOLD
    is_scoring = kind in (StepKind.SCORE, StepKind.RESCORE)
    # The portal's own disk is nothing that a script could fill again.
    allowed = _ENDLESS if is_scoring and failure.reason in OUTAGES else _TRIES.get(failure.reason, _OTHERWISE)
    if tries >= allowed.most:
        # The answers are in. After the deadline, failing the run would cost its team its place.
        return NoRetry.HOLD if is_scoring else NoRetry.FAIL
    if tries < allowed.at_once:
        return timedelta()
    doublings = min(tries - allowed.at_once, 30)
    return timedelta(seconds=min(first_wait_seconds * 2**doublings, _LONGEST_WAIT_SECONDS))
