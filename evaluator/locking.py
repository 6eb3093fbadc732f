"""Pins a challenge's base environment, so that every machine builds the same one on any day."""

import tempfile
import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from evaluator.base_environment import BaseEnvironment, minor_version
from evaluator.errors import Failed, InputError
from evaluator.limits import Limits
from evaluator.running.environments.resolving import resolve_base
from evaluator.running.environments.torch_builds import without_build
from evaluator.running.environments.uv import Uv
from evaluator.running.job import Record
from evaluator.running.log import Log
from evaluator.running.machine import Machine
from evaluator.running.sandboxes.base import NoSandbox
from evaluator.running.workspace import Workspace

# A portal's first start waits for each call.
_SECONDS = 90


def make_lock(
    asked: BaseEnvironment,
    machine: Machine,
    *,
    allowed_hosts: Sequence[str],
    earlier: BaseEnvironment | None,
    records: Sequence[Record],
    is_trusted: bool,
) -> BaseEnvironment:
    """Keeps the versions of an `earlier` lock, or else those that runs recorded, unless a date moves them.

    Without a sandbox, a package's own set-up is run only if the requirements are trusted.
    """
    if earlier and earlier.fulfils(asked):
        return earlier
    if not earlier and not asked.packages_as_of and (recorded := lock_of_records(asked, records)):
        return recorded
    kept = earlier.versions if earlier and earlier.packages_as_of == asked.packages_as_of else None
    sandbox, log = NoSandbox() if machine.problem else machine.sandbox, Log(4096)
    with tempfile.TemporaryDirectory(prefix="lock-", dir=machine.folder) as name:
        Path(name).chmod(0o755)
        limits = Limits(install_seconds=_SECONDS)
        uv = Uv(Workspace(Path(name), sandbox), log, threading.Event(), limits, allowed_hosts)
        try:
            return resolve_base(uv, asked, preferred=kept or {}, may_build=is_trusted or not machine.problem)
        except Failed as error:
            said = log.text().strip() or str(error)
            if "missing an upload date" in said:
                said += (
                    "\nThis index gives no dates. Lock on a machine with another, or remove packages_as_of."
                )
            raise InputError(f"The base environment cannot be locked. {said}") from None


def lock_of_records(asked: BaseEnvironment, records: Sequence[Record]) -> BaseEnvironment | None:
    """A record mixes the base with its team's pins. So this takes the one that is most like the others.

    Its versions are known to fit together, which a vote on each package would not be. The latest wins a tie.
    """
    usable = [record for record in records if _has_base(record, asked)]
    if not usable:
        return None
    sets = [without_build(record.packages) for record in usable]
    in_all = set(sets[0]).intersection(*sets)
    votes = Counter(pair for versions in sets for pair in versions.items())

    def likeness(position: int) -> tuple[int, int]:
        return sum(votes[name, sets[position][name]] for name in in_all), position

    best = max(range(len(usable)), key=likeness)
    versions = {name: sets[best][name] for name in sorted(in_all)}
    return asked.model_copy(update={"python": minor_version(usable[best].python), "versions": versions})


def _has_base(record: Record, asked: BaseEnvironment) -> bool:
    if not record.python or record.packages_as_of or asked.python not in ("", minor_version(record.python)):
        return False
    versions = {canonicalize_name(name): version for name, version in record.packages.items()}
    for requirement in map(Requirement, asked.requirements):
        if requirement.marker and not requirement.marker.evaluate():
            continue
        version = versions.get(canonicalize_name(requirement.name))
        if version is None or not requirement.specifier.contains(version, prereleases=True):
            return False
    return True
