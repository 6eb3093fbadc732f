"""Opening a challenge's data."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from evaluator.benchmarks import format_of
from evaluator.challenge.folder import Challenge
from evaluator.encoders import load_encoder
from evaluator.errors import InputError
from evaluator.hub import Hub
from evaluator.items import Split
from evaluator.scoring.process import Scorer
from portal.context import Portal
from portal.organizing.rules import apply_edits
from portal.settings import Settings
from portal.store.copies import Copies
from portal.store.database import Database
from portal.store.files import Files
from portal.store.mirror import DATABASE, FILES, Mirror
from portal.store.storage import Storage, open_storage

_logger = logging.getLogger(__name__)


@contextmanager
def open_portal(
    challenge: Challenge, data: Path, *, settings: Settings | None = None, bundled: Mapping[str, Path] = {}
) -> Iterator[Portal]:
    settings = settings or Settings.from_environment()
    if not challenge.ready_tasks:
        challenge.require_splits(challenge.config.tasks[0].number)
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
        mirror = Mirror(storage, data) if (storage := storage_of(settings)) else None
        if mirror:
            mirror.take_over()
        portal = stack.enter_context(look_into(challenge, data, settings=settings, bundled=bundled))
        if mirror:
            portal.copies = Copies(mirror, portal.database, portal.files)
            stack.callback(portal.copies.close)
        yield portal


def storage_of(settings: Settings, location: str | None = None) -> Storage | None:
    if not (location := location or settings.storage):
        return None
    token = settings.storage_token.get_secret_value() if settings.storage_token else None
    return open_storage(location, token=token, endpoint=settings.hf_endpoint)


@contextmanager
def look_into(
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
