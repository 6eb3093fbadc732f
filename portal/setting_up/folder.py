"""Changing the challenge's folder under a running portal."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from evaluator.errors import InputError
from evaluator.paths import write_whole
from portal.accounts.actors import Actor
from portal.backup.challenge import add_to_challenge
from portal.context import Portal


@contextmanager
def at_workbench(portal: Portal, actor: Actor, *, while_unpacking: bool = False) -> Iterator[None]:
    """One step at a time."""
    actor.require_organizer()
    with portal.import_draft.lock:
        portal.require_settled()
        if portal.mode.why_fixed:
            raise InputError(portal.mode.why_fixed)
        if portal.import_draft.step and not portal.import_draft.step.done():
            raise InputError(f"Wait for this to end: {portal.import_draft.title}.")
        for name, step in portal.import_draft.unpacking.items():
            if not (while_unpacking or step.done()):
                raise InputError(f"Wait for this to end: Unpacking {name}.")
        yield


def keep_in_storage(portal: Portal, files: Mapping[str, Path]) -> None:
    """Before the folder changes, since a Space fetches it anew at each start."""
    if portal.mode.challenge_storage:
        add_to_challenge(portal.mode.challenge_storage, dict(files), portal.challenge.folder)


def write_file(portal: Portal, name: str, content: bytes) -> None:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(content)
        keep_in_storage(portal, {name: Path(file.name)})
    path = (portal.challenge.folder / name).resolve()
    # The challenge file holds the seed, so its owner may have closed it to others.
    mode = path.stat().st_mode if path.exists() else None
    write_whole(path, content, durable=True)
    if mode is not None:
        path.chmod(mode)


def reopen(portal: Portal) -> None:
    """Requests wait meanwhile. A job of the portal's own worker begins again, at no cost."""
    portal.signals.is_reopening = True
    portal.signals.reopening.send()
