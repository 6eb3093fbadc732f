"""Pins a challenge's base environment, so that every machine builds the same one on any day."""

import tempfile
import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from evaluator.base_environment import BaseEnvironment, minor_version
from evaluator.challenge.lock import is_pin, is_python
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
    kept: dict[str, str] = {}
    if earlier and earlier.packages_as_of == asked.packages_as_of:
        kept = earlier.versions or {}
    elif not earlier and not asked.packages_as_of and (record := _most_typical(records, asked)):
        # They are only preferred: a record also has its team's own packages, and versions from no index.
        kept = _well_formed_versions(record)
        asked = asked.model_copy(update={"python": minor_version(record.python)})
    sandbox, log = NoSandbox() if machine.problem else machine.sandbox, Log(4096)
    with tempfile.TemporaryDirectory(prefix="lock-", dir=machine.folder) as name:
        Path(name).chmod(0o755)
        limits = Limits(install_seconds=_SECONDS)
        uv = Uv(Workspace(Path(name), sandbox), log, threading.Event(), limits, allowed_hosts)
        try:
            return resolve_base(uv, asked, preferred=kept, may_build=is_trusted or not machine.problem)
        except Failed as error:
            message = log.text().strip() or str(error)
            if "missing an upload date" in message:
                message += (
                    "\nThis index gives no dates. Lock on a machine with another, or remove packages_as_of."
                )
            raise InputError(f"The base environment cannot be locked. {message}") from None


def _most_typical(records: Sequence[Record], asked: BaseEnvironment) -> Record | None:
    """A record mixes the base with its team's pins. So this takes the one that is most like the others.

    Its versions are known to fit together, which a vote on each package would not be. The latest wins a tie.
    """
    usable = [record for record in records if _has_base(record, asked)]
    if not usable:
        return None
    sets = [_well_formed_versions(record) for record in usable]
    in_all = set(sets[0]).intersection(*sets)
    votes = Counter(pair for versions in sets for pair in versions.items())

    def likeness(position: int) -> tuple[int, int]:
        return sum(votes[name, sets[position][name]] for name in in_all), position

    return usable[max(range(len(usable)), key=likeness)]


def _well_formed_versions(record: Record) -> dict[str, str]:
    """A team's package can write anything into its record."""
    versions = without_build(record.packages)
    return {name: version for name, version in versions.items() if is_pin(name, version)}


def _has_base(record: Record, asked: BaseEnvironment) -> bool:
    python = minor_version(record.python)
    if not is_python(python) or asked.python not in ("", python) or record.packages_as_of:
        return False
    versions = _well_formed_versions(record)
    for requirement in map(Requirement, asked.requirements):
        if requirement.marker and not requirement.marker.evaluate():
            continue
        version = versions.get(canonicalize_name(requirement.name))
        if version is None or not requirement.specifier.contains(version, prereleases=True):
            return False
    return True
