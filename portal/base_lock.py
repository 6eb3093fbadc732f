"""A portal's lock of its base environment."""

import logging
from contextlib import suppress

from sqlalchemy import select

from evaluator.base_environment import BaseEnvironment
from evaluator.challenge.lock import LOCK_NAME, parse_lock, write_lock
from evaluator.errors import InputError
from evaluator.locking import make_lock
from evaluator.running.job import Record
from evaluator.running.machine import Machine
from portal.context import Portal
from portal.store.folder import DATABASE, data_folder
from portal.store.tables import Run, State, Submission

_logger = logging.getLogger(__name__)


def lock_base(portal: Portal, machine: Machine) -> None:
    """At a start. A portal that reaches no package index still opens, and Admin says that it has no lock."""
    challenge = portal.challenge
    if not any(task.runs_jobs for task in challenge.config.tasks):
        return
    try:
        # Requirements can be typed in Admin, which must not be a way to run code on the portal.
        lock = next_lock(portal, machine, is_trusted=False)
    except InputError as error:
        _logger.warning("%s", error)
        portal.lock_problem = str(error)
        return
    portal.challenge = challenge.with_lock(lock)
    if lock != _stored_lock(portal):
        portal.files.put(LOCK_NAME, lock.model_dump_json().encode())
    if lock != challenge.lock and not _practises_a_live_challenge(portal):
        # The folder may be read-only.
        with suppress(OSError):
            write_lock(challenge.folder, lock)


def next_lock(portal: Portal, machine: Machine, *, is_trusted: bool) -> BaseEnvironment:
    config = portal.challenge.config
    known = [lock for lock in (portal.challenge.lock, _stored_lock(portal)) if lock]
    fitting = [lock for lock in known if lock.fulfils(config.asked_base)]
    return make_lock(
        config.asked_base,
        machine,
        allowed_hosts=config.allowed_hosts,
        earlier=next(iter(fitting or known), None),
        records=[] if known else _records(portal),
        is_trusted=is_trusted,
    )


def _practises_a_live_challenge(portal: Portal) -> bool:
    """A practice has no runs. Its lock would displace the versions that the real portal's have had."""
    is_practice = portal.mode.try_out and not portal.mode.is_demo
    return is_practice and (data_folder(portal.challenge.folder) / DATABASE).exists()


def _stored_lock(portal: Portal) -> BaseEnvironment | None:
    """A Space fetches the challenge's folder anew at each start, so its lock lasts only with the data."""
    if not portal.files.has(LOCK_NAME):
        return None
    lock = parse_lock(portal.files.get(LOCK_NAME))
    if lock is None:
        _logger.warning("The portal's own copy of %s is damaged, and is not used.", LOCK_NAME)
    return lock


def _records(portal: Portal) -> list[Record]:
    """Of each team's latest scored run that has one, so that no team's own pins count twice."""
    scored = (
        select(Submission.team_id, Run.record).join_from(Run, Submission).where(Run.state == State.SCORED)
    )
    latest: dict[int, Record] = {}
    with portal.database.reading() as session:
        for team, stored in session.execute(scored.order_by(Run.id)):
            if stored.get("packages"):
                latest.pop(team, None)
                latest[team] = Record.model_validate(stored)
    return list(latest.values())
