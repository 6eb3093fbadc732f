"""Opening a challenge's data."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import text

from evaluator.challenge.encoder_pins import pin_encoder
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.hub import Hub
from evaluator.running.budget import GB
from evaluator.scoring.process import Scorer
from evaluator.scoring.readiness import check_challenge, judge_costs
from portal.backup.schedule import BackupSchedule
from portal.backup.state import StateBackup
from portal.backup.storage import Storage, open_storage
from portal.context import Mode, Portal
from portal.format_1 import upgrade_format_1
from portal.format_2 import FORMAT, upgrade_format_2
from portal.queue.health import measure_room
from portal.runs.steps import release_held_steps
from portal.scoring.corrections import with_applied_corrections
from portal.scoring.editions import follow_files
from portal.setting_up.rule_edits import edited_config, write_edits
from portal.settings import Settings
from portal.store.database import Database
from portal.store.files import STAGED, Files
from portal.store.folder import DATABASE, FILES, require_its_database
from portal.store.tables import PortalState
from portal.submissions.renaming import follow_renamed_phases
from portal.submissions.rules import require_kept_rules

_LOCK = "portal.lock"
_logger = logging.getLogger(__name__)


@contextmanager
def open_portal(
    challenge: Challenge,
    data: Path,
    *,
    settings: Settings | None = None,
    bundled: Mapping[str, Path] = {},
    mode: Mode | None = None,
) -> Iterator[Portal]:
    settings = settings or Settings.from_environment()
    check_challenge(challenge)
    for task in challenge.config.tasks:
        is_told_already = task.track_of and challenge.lacks(task.track_of)
        if not is_told_already and (problem := challenge.lacks(task.number)):
            in_browser = "\nOr do that in the browser, under Admin." if "medvqa import" in problem else ""
            _logger.warning("A task is not offered. %s%s", problem, in_browser)
    for task in challenge.ready_tasks:
        for cost in judge_costs(challenge, task):
            _logger.warning("%s", cost)
        if task.encoder:
            # Its commit is part of each fingerprint. Scoring tries again, and says what is wrong.
            with suppress(InputError):
                pin_encoder(challenge.folder, task.encoder)
    # Read now, so that an import beside the running portal changes nothing in it.
    for split_id in challenge.stored():
        challenge.imported(split_id)
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(
            locked(data / _LOCK, f"Another portal is using {data}. Stop it, or choose another --data-dir.")
        )
        shutil.rmtree(data / FILES / STAGED, ignore_errors=True)
        for left in data.glob("copy-*"):
            shutil.rmtree(left)
        # A Space's challenge comes from its storage, and may have been renamed there.
        name = "" if settings.space_host else challenge.config.name
        cache, storage = settings.outputs_gb * GB if settings.space_host else None, storage_of(settings)
        backup = StateBackup(storage, data, challenge=name, cache_bytes=cache) if storage else None
        if backup:
            backup.take_over()
        require_its_database(data)
        portal = stack.enter_context(_connected(challenge, data, settings, bundled))
        portal.mode = mode or portal.mode
        portal.now = portal.mode.clock or portal.now
        portal.files.elsewhere = backup.large if backup else None
        measure_room(portal)
        _bring_up_to_date(portal)
        _skip_used_run_ids(portal)
        release_held_steps(portal)
        if backup:
            portal.backups = BackupSchedule(backup, portal.database, portal.files)
            stack.callback(portal.backups.close)
        write_edits(portal)
        yield portal


@contextmanager
def open_beside_portal(challenge: Challenge, data: Path) -> Iterator[Portal]:
    """For a command that reads. A portal may be running, so it changes the tables only under the lock."""
    with _connected(challenge, data, Settings.from_environment(), {}) as portal:
        if portal.database.is_migrated() and _stored_format(portal) == FORMAT:
            _take_edits(portal)
        else:
            with locked(
                data / _LOCK, f"A portal of another version is using {data}. Stop it, or use its own command."
            ):
                _bring_up_to_date(portal)
        yield portal


def storage_of(settings: Settings) -> Storage | None:
    location = settings.storage
    if not location:
        return None
    return open_storage(location, token=settings.token_for_storage, endpoint=settings.hf_endpoint)


@contextmanager
def locked(path: Path, otherwise: str) -> Iterator[None]:
    try:
        held = FileLock(path).acquire(timeout=0)
    except Timeout:
        raise InputError(otherwise) from None
    with held:
        yield


@contextmanager
def _connected(
    challenge: Challenge, data: Path, settings: Settings, bundled: Mapping[str, Path]
) -> Iterator[Portal]:
    database = Database(data / DATABASE)
    try:
        hub = Hub(token=settings.token, endpoint=settings.hf_endpoint, folders=bundled)
        yield Portal(challenge, settings, database, Files(data / FILES), hub, Scorer(challenge))
    finally:
        database.engine.dispose()


def _bring_up_to_date(portal: Portal) -> None:
    portal.database.migrate()
    if _stored_format(portal) == 1:
        upgrade_format_1(portal)
    _take_edits(portal)
    if _stored_format(portal) == 2:
        upgrade_format_2(portal)
    with portal.database.transaction() as session:
        require_kept_rules(portal.challenge, session)
        follow_renamed_phases(portal.challenge.config, session)
    follow_files(portal)


def _stored_format(portal: Portal) -> int:
    with portal.database.reading() as session:
        return session.get_one(PortalState, 1).format


def _take_edits(portal: Portal) -> None:
    with portal.database.reading() as session:
        portal.challenge = with_applied_corrections(portal.challenge, session).with_config(
            edited_config(portal, session)
        )
    portal.scorer = Scorer(portal.challenge)


def _skip_used_run_ids(portal: Portal) -> None:
    """A backup may have files of runs that its database lacks, and a new run must not inherit them."""
    used = [int(path.name) for path in portal.files.folder.glob("runs/*") if path.name.isdecimal()]
    with portal.database.transaction() as session:
        last = session.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = 'runs'")) or 0
        session.execute(text("DELETE FROM sqlite_sequence WHERE name = 'runs'"))
        session.execute(
            text("INSERT INTO sqlite_sequence VALUES ('runs', :last)"), {"last": max([last, *used])}
        )
