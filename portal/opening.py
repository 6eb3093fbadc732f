"""Opening a challenge's data."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import text

from evaluator.benchmarks import format_of
from evaluator.challenge.folder import Challenge
from evaluator.encoders import load_encoder
from evaluator.errors import InputError
from evaluator.hub import Hub
from evaluator.items import Split
from evaluator.scoring.process import Scorer
from portal.backup.schedule import BackupSchedule
from portal.backup.state import StateBackup
from portal.backup.storage import Storage, open_storage
from portal.context import Portal
from portal.settings import Settings
from portal.store.database import Database
from portal.store.files import Files
from portal.store.folder import DATABASE, FILES
from portal.submissions.rules import apply_edits

_logger = logging.getLogger(__name__)


@contextmanager
def open_portal(
    challenge: Challenge, data: Path, *, settings: Settings | None = None, bundled: Mapping[str, Path] = {}
) -> Iterator[Portal]:
    settings = settings or Settings.from_environment()
    challenge.require_a_ready_task()
    for task in challenge.config.tasks:
        format_of(task)
        if problem := challenge.lacks(task.number):
            _logger.warning("A task is not offered. %s", problem)
    for task in challenge.ready_tasks:
        for split in Split:
            # Read now, so that an import beside the running portal changes nothing in it.
            challenge.checksum(task.number, split)
        for metric in task.scorers:
            metric.prepare()
            if metric.reads != "text":
                load_encoder(metric.reads)
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(data / "portal.lock", timeout=0))
        except Timeout:
            raise InputError(
                f"Another portal is using {data}. Stop it, or choose another --data-dir."
            ) from None
        shutil.rmtree(data / FILES / "staged", ignore_errors=True)
        for left in data.glob("copy-*"):
            shutil.rmtree(left)
        # A Space's challenge comes from its storage, and may have been renamed there.
        name = "" if settings.space_host else challenge.config.name
        backup = StateBackup(storage, data, challenge=name) if (storage := storage_of(settings)) else None
        if backup:
            backup.take_over()
        portal = stack.enter_context(open_beside_portal(challenge, data, settings=settings, bundled=bundled))
        _skip_used_run_ids(portal)
        if backup:
            portal.backups = BackupSchedule(backup, portal.database, portal.files)
            stack.callback(portal.backups.close)
        yield portal


def _skip_used_run_ids(portal: Portal) -> None:
    """A copy may have files of runs that its database lacks, and a new run must not inherit them."""
    used = [int(path.name) for path in portal.files.folder.glob("runs/*") if path.name.isdecimal()]
    with portal.database.transaction() as session:
        last = session.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = 'runs'")) or 0
        session.execute(text("DELETE FROM sqlite_sequence WHERE name = 'runs'"))
        session.execute(
            text("INSERT INTO sqlite_sequence VALUES ('runs', :last)"), {"last": max([last, *used])}
        )


def storage_of(settings: Settings) -> Storage | None:
    if not (location := settings.storage):
        return None
    return open_storage(location, token=settings.token_for_storage, endpoint=settings.hf_endpoint)


@contextmanager
def open_beside_portal(
    challenge: Challenge, data: Path, *, settings: Settings | None = None, bundled: Mapping[str, Path] = {}
) -> Iterator[Portal]:
    """It takes no lock, so a command can read beside a running portal."""
    settings = settings or Settings.from_environment()
    database = Database(data / DATABASE)
    try:
        hub = Hub(token=settings.token, endpoint=settings.hf_endpoint, folders=bundled)
        portal = Portal(challenge, settings, database, Files(data / FILES), hub, Scorer(challenge))
        apply_edits(portal)
        yield portal
    finally:
        database.engine.dispose()
