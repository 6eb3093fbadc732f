"""What every rule of one portal works with."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.hub import Hub
from evaluator.running.job import RunnerStatus
from evaluator.scoring.process import Scorer
from portal.backup.schedule import BackupSchedule
from portal.backup.storage import Storage
from portal.rates import Rates
from portal.settings import Settings
from portal.store.database import Database
from portal.store.files import Files
from portal.studies import Studies, Workbench


class Signal:
    """Wakes whoever listens. A signal may be lost: the work itself is always a row in the database."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[], object]] = []

    def send(self) -> None:
        for listener in self.listeners:
            listener()


@dataclass
class Portal:
    challenge: Challenge
    settings: Settings
    database: Database
    files: Files
    hub: Hub
    scorer: Scorer
    now: Callable[[], datetime] = lambda: datetime.now(UTC)
    # Sign-in without proof, for the demo on loopback alone.
    try_out: bool = False
    opened_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    is_demo: bool = False
    is_rehearsal: bool = False
    # How far a rehearsal's clock has been moved.
    skipped: timedelta = timedelta()
    # Where the challenge's folder was fetched from, and its changes must go.
    challenge_storage: Storage | None = None
    # Why Admin cannot change that folder.
    why_fixed: str = ""
    is_reopening: bool = False
    reopening: Signal = field(default_factory=Signal)
    # None where the data folder itself is lasting.
    backups: BackupSchedule | None = None
    # Why this machine leaves all submissions to runners.
    why_no_worker: str | None = None
    run_queued: Signal = field(default_factory=Signal)
    output_stored: Signal = field(default_factory=Signal)
    results_changed: Signal = field(default_factory=Signal)
    rates: Rates = field(default_factory=Rates)
    workbench: Workbench = field(default_factory=Workbench)
    studies: Studies = field(default_factory=Studies)
    # When each runner last asked for work or renewed a lease.
    runners: dict[str, datetime] = field(default_factory=dict)
    runner_statuses: dict[str, RunnerStatus] = field(default_factory=dict)
    # Of the data folder's disk, as last measured.
    free_bytes: float = math.inf
    # By task and submission, why a stored run cannot be scored again for now.
    rescoring_problems: dict[int, dict[int, str]] = field(default_factory=dict)

    def change_challenge(self, challenge: Challenge) -> None:
        """From inside the transaction that stores the change, and only if that is committed."""
        self.database.after_commit(partial(setattr, self, "challenge", challenge))

    def require_settled(self) -> None:
        if self.is_reopening:
            raise InputError("The portal is taking up a change of the challenge. Try again in a moment.")

    def task(self, number: int, *, accepting: str | None = None) -> Task:
        """A task that has its data and, if asked, takes this kind of submission."""
        task = self.challenge.config.task(number)
        if self.challenge.lacks(number):
            raise InputError(f"Task {number} is not open yet.")
        if accepting and accepting not in task.accepts:
            raise InputError(f"Task {number} takes only a {task.accepts[0]} as its submission.")
        return task
