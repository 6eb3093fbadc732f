"""Rented machines as the place for jobs, within a budget."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from evaluator.errors import Failure, MedVQAError, Reason
from evaluator.hub import Hub
from evaluator.running.job import Job, Needs, RunnerStatus
from evaluator.running.places.hosted.account import Account
from evaluator.running.places.hosted.execution import SPARE_SECONDS, HostedExecution
from evaluator.running.stages import OnStage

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


class Hosted:
    only_repos: Sequence[str] | None = None

    def __init__(
        self, account: Account, hub: Hub, folder: Path, needs: Needs, *, budget_usd: float, slots: int
    ) -> None:
        self._account, self._hub, self._folder, self._needs = account, hub, folder, needs
        self._budget, self._slots = budget_usd, slots
        self._spent, self._problem, self._settle_at = 0.0, "", 0.0
        self._setbacks, self._paused_until, self._why_paused = 0, 0.0, ""

    def survey(self, busy: int) -> tuple[list[str], RunnerStatus]:
        """A job starts only if the budget covers it, and those at work, up to their time limits."""
        if time.monotonic() >= self._settle_at:
            self._settle()
        if self._problem:
            return [], RunnerStatus(problem=self._problem)
        most = self._account.cost(self._needs.seconds + SPARE_SECONDS)
        note = f"It has spent ${self._spent:,.2f} of ${self._budget:,.2f} on {self._account.flavor}."
        if time.monotonic() < self._paused_until:
            return [], RunnerStatus(problem=f"It tries again later. {self._why_paused}", note=note)
        if self._spent + (busy + 1) * most <= self._budget:
            return list(map(str, range(self._slots))), RunnerStatus(note=note)
        problem = f"{note} A job may cost ${most:,.2f}. Raise the budget, or lower the tasks' time limits."
        return [], RunnerStatus(problem="" if busy else problem, note=note)

    def execution(
        self, slot: str, job: Job, inputs: Callable[[str], Path], on_stage: OnStage
    ) -> HostedExecution:
        return HostedExecution(self._account, self._hub, self._folder, job, inputs, on_stage)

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
            self._account.check(self._needs.memory_mb)
            self._spent, self._problem = self._account.settle(), ""
        except MedVQAError as error:
            self._problem = str(error)
