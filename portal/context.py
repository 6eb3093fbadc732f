"""What every rule of one portal works with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial

from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.hub import Hub
from evaluator.running.job import RunnerStatus
from evaluator.sample_tools import SampleTools
from evaluator.scoring.process import Scorer
from portal.backup.schedule import BackupSchedule
from portal.backup.storage import Storage
from portal.computations import Computations, ImportDraft
from portal.rates import Rates
from portal.settings import Settings
from portal.store.database import Database
from portal.store.files import Files


def utc_now() -> datetime:
    return datetime.now(UTC)


class MovableClock:
    def __init__(self) -> None:
        self.skipped = timedelta()

    def __call__(self) -> datetime:
        return utc_now() + self.skipped


class Signal:
    """Wakes whoever listens. A signal may be lost: the work itself is always a row in the database."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[], object]] = []

    def send(self) -> None:
        for listener in self.listeners:
            listener()


@dataclass
class Signals:
    run_queued: Signal = field(default_factory=Signal)
    output_stored: Signal = field(default_factory=Signal)
    results_changed: Signal = field(default_factory=Signal)
    # The process has been told to end.
    stopping: Signal = field(default_factory=Signal)
    # The challenge has changed, and the portal is to be opened again.
    reopening: Signal = field(default_factory=Signal)
    is_reopening: bool = False


@dataclass(frozen=True)
class Mode:
    """How the portal was started."""

    # Sign-in without proof, on loopback alone.
    try_out: bool = False
    is_demo: bool = False
    # Only a practice has one.
    clock: MovableClock | None = None
    # Where the challenge's folder was fetched from, and its changes must go.
    challenge_storage: Storage | None = None
    # Why Admin cannot change that folder.
    why_fixed: str = ""

    @property
    def is_practice(self) -> bool:
        return self.clock is not None


@dataclass
class Runners:
    """What is known of them since the portal was opened."""

    since: datetime = field(default_factory=utc_now)
    # By name, when each last asked for work or renewed a lease.
    last_seen: dict[str, datetime] = field(default_factory=dict)
    statuses: dict[str, RunnerStatus] = field(default_factory=dict)
    # Why this machine leaves all submissions to others.
    why_no_worker: str | None = None


@dataclass
class Portal:
    challenge: Challenge
    settings: Settings
    database: Database
    files: Files
    hub: Hub
    scorer: Scorer
    mode: Mode = field(default_factory=Mode)
    now: Callable[[], datetime] = utc_now
    # None where the data folder itself is lasting.
    backups: BackupSchedule | None = None
    # Why the base environment could not be locked at the start.
    lock_problem: str = ""
    # By task, from the start of serving.
    sample_tools: dict[int, SampleTools] = field(default_factory=dict)
    signals: Signals = field(default_factory=Signals)
    runners: Runners = field(default_factory=Runners)
    rates: Rates = field(default_factory=Rates)
    import_draft: ImportDraft = field(default_factory=ImportDraft)
    computations: Computations = field(default_factory=Computations)

    def change_challenge(self, challenge: Challenge) -> None:
        """From inside the transaction that stores the change, and only if that is committed."""
        self.database.after_commit(partial(setattr, self, "challenge", challenge))

    def require_settled(self) -> None:
        if self.signals.is_reopening:
            raise InputError("The portal is taking up a change of the challenge. Try again in a moment.")

    def task(self, number: int, *, accepting: str | None = None) -> Task:
        """A task that has its data and, if asked, takes this kind of submission."""
        task = self.challenge.config.task(number)
        if self.challenge.lacks(number):
            raise InputError(f"Task {number} is not open yet.")
        if accepting and accepting not in task.accepts:
            raise InputError(f"Task {number} takes only a {task.accepts[0]} as its submission.")
        return task
