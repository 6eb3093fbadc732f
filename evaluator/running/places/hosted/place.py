"""Rented machines as the place for jobs, within a budget."""

import time
from collections.abc import Collection, Sequence

from evaluator.errors import Failure, MedVQAError, Reason
from evaluator.running.job import Job, Needs, RunnerStatus
from evaluator.running.places.base import Offer, Place, numbered_slots
from evaluator.running.places.hosted.executor import SPARE_SECONDS, HostedExecutor, Hosting
from evaluator.running.report import Report
from evaluator.running.stages import Executor, FindInputs

_SETTLE_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 3600
# Each try of these costs money, and the next would likely end in the same way.
_WORTH_A_PAUSE = (
    Reason.MACHINE_UNFIT,
    Reason.NO_MACHINE,
    Reason.RUNNER_LOST,
    Reason.ALLOWANCE_SPENT,
    Reason.HUB_UNAVAILABLE,
    Reason.DISK_FULL,
)


class Hosted(Place):
    def __init__(self, hosting: Hosting, needs: Needs, *, budget_usd: float, slots: int) -> None:
        self._hosting, self._account, self._needs = hosting, hosting.account, needs
        self._budget, self._slots = budget_usd, slots
        self._spent, self._problem, self._settle_at = 0.0, "", 0.0
        self._setbacks, self._paused_until, self._why_paused = 0, 0.0, ""

    def offer(self, taken: Collection[str]) -> Offer:
        """A job starts only if the budget covers it, and those at work, up to their time limits."""
        if time.monotonic() >= self._settle_at:
            self._settle()
        if self._problem:
            return Offer([], RunnerStatus(problem=self._problem))
        most = self._account.cost(self._needs.seconds + SPARE_SECONDS)
        note = f"It has spent ${self._spent:,.2f} of ${self._budget:,.2f} on {self._account.flavor}."
        if time.monotonic() < self._paused_until:
            return Offer([], RunnerStatus(problem=f"It tries again later. {self._why_paused}", note=note))
        if self._spent + (len(taken) + 1) * most <= self._budget:
            return Offer(numbered_slots(self._slots, taken), RunnerStatus(note=note))
        problem = f"{note} A job may cost ${most:,.2f}. Raise the budget, or lower the tasks' time limits."
        return Offer([], RunnerStatus(problem="" if taken else problem, note=note))

    def executor(self, job: Job, slots: Sequence[str], inputs: FindInputs, report: Report) -> Executor:
        return HostedExecutor(job, self._hosting, inputs, report)

    def close(self) -> None:
        self._hosting.resting.end_all()

    def after_job(self, failure: Failure | None) -> None:
        self._settle_at = 0
        if failure and failure.reason in _WORTH_A_PAUSE:
            pause = min(_SETTLE_SECONDS * 2**self._setbacks, _LONGEST_PAUSE_SECONDS)
            self._setbacks, self._why_paused = min(self._setbacks + 1, 10), failure.message
            self._paused_until = time.monotonic() + pause
        elif not failure:
            self._setbacks = 0

    def _settle(self) -> None:
        self._settle_at = time.monotonic() + _SETTLE_SECONDS
        try:
            self._account.check(self._needs.memory_mb, self._needs.gpus)
            self._spent, self._problem = self._account.settle(), ""
        except MedVQAError as error:
            self._problem = str(error)
