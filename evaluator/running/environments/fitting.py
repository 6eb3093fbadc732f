"""Fits a repo's requirements to this machine: its GPU, and the hosts that it reaches. The log says how."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from urllib.parse import urlsplit

import httpx2
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from evaluator.errors import Failed, Reason
from evaluator.hub import host_and_port
from evaluator.running.environments.indexes import torch_hosts
from evaluator.running.environments.requirements import Requirements, name_of, parse_requirement
from evaluator.running.environments.torch_builds import (
    BUILD_SUFFIX,
    TORCH_PACKAGES,
    TorchBuild,
    is_part_of_build,
)
from evaluator.running.log import Log
from evaluator.running.sandboxes.proxy import is_listed

_PROBE_SECONDS = 15


def fit_to_gpu(wanted: Requirements, build: TorchBuild, log: Log) -> tuple[Requirements, str]:
    """Returns them without a choice of torch's build, and the backend to install them with."""
    fitted = _without_torch_indexes(wanted, log)
    fitted = replace(
        fitted,
        lines=_without_builds(fitted.lines, log),
        constraints=_without_builds(fitted.constraints, log),
        without_dependencies=_without_builds(fitted.without_dependencies, log),
    )
    pin = _torch_pin([*fitted.lines, *fitted.constraints, *fitted.without_dependencies])
    if build.can_run(pin):
        backend = build.backend_for(pin)
    else:
        log.say(f"This GPU runs no build of torch{pin}, so torch{build.releases} is installed in its place.")
        fitted = _with_each_line(fitted, _unpinned_if_torch)
        fitted = replace(fitted, constraints=[*fitted.constraints, f"torch{build.releases}"])
        backend = build.backend
    if backend:
        fitted = _with_each_line(fitted, _unhashed_if_torch)
    if pin or fitted != wanted:
        log.say(f"The build of torch follows this machine: it is {backend or 'that of the package index'}.")
    return fitted, backend


def fit_to_network(wanted: Requirements, hosts: Sequence[str], log: Log) -> Requirements:
    """pip goes on without a further index that does not answer, and uv would stop."""
    if wanted.index and not _is_allowed(wanted.index, hosts):
        raise Failed(
            Reason.INSTALL_FAILED,
            f"The index at {_host_of(wanted.index)} is not on the challenge's list of hosts. If it is only a "
            "mirror, remove the --index-url line. Otherwise ask the organizers to add it to allowed_hosts.",
        )
    return replace(
        wanted,
        extra_indexes=[url for url in wanted.extra_indexes if _is_usable(url, hosts, log)],
        links=[link for link in wanted.links if _is_usable(link, hosts, log)],
    )


def _without_torch_indexes(wanted: Requirements, log: Log) -> Requirements:
    named = [wanted.index, *wanted.extra_indexes, *wanted.links]
    of_torch = [url for url in named if url and is_listed(f"{_host_of(url)}:443", torch_hosts())]
    # No other index has the nightly builds.
    dropped = [url for url in of_torch if "nightly" not in url]
    for url in dropped:
        log.say(f"{url} chooses a build of torch, and is left out.")
    extra_indexes = (
        [*wanted.extra_indexes, wanted.index] if wanted.index in of_torch else wanted.extra_indexes
    )
    return replace(
        wanted,
        index="" if wanted.index in of_torch else wanted.index,
        extra_indexes=[url for url in extra_indexes if url not in dropped],
        links=[url for url in wanted.links if url not in dropped],
    )


def _without_builds(lines: Sequence[str], log: Log) -> list[str]:
    """`pip freeze` names a build in each version, and lists the CUDA libraries of that build."""
    has_torch = any(name_of(line) == "torch" for line in lines)
    kept, parts = [], []
    for line in lines:
        requirement = parse_requirement(line)
        if requirement and has_torch and is_part_of_build(requirement.name):
            parts.append(requirement.name)
        elif requirement and BUILD_SUFFIX.search(str(requirement.specifier)):
            # Another build has other hashes.
            kept.append(BUILD_SUFFIX.sub("", str(requirement)))
            log.say(f"{requirement} is read as {kept[-1]}.")
        else:
            kept.append(line)
    if parts:
        log.say(f"torch brings its own {', '.join(parts)}, so those lines are left out.")
    return kept


def _torch_pin(lines: Sequence[str]) -> SpecifierSet:
    pin = SpecifierSet()
    for line in lines:
        requirement = parse_requirement(line)
        if requirement and name_of(line) == "torch" and _applies_here(requirement):
            pin &= requirement.specifier
    return pin


def _applies_here(requirement: Requirement) -> bool:
    """By the runner's own Python. A marker that makes no sense is left for the installer to report."""
    try:
        return requirement.marker is None or requirement.marker.evaluate()
    except (ValueError, KeyError):
        return False


def _with_each_line(wanted: Requirements, change: Callable[[str], str]) -> Requirements:
    return replace(
        wanted,
        lines=[change(line) for line in wanted.lines],
        constraints=[change(line) for line in wanted.constraints],
        without_dependencies=[change(line) for line in wanted.without_dependencies],
    )


def _unhashed_if_torch(line: str) -> str:
    """A lock file has the hashes of the team's build, and another build has others."""
    is_by_name = "://" not in line
    return line.partition(" --hash")[0] if is_by_name and name_of(line) in TORCH_PACKAGES else line


def _unpinned_if_torch(line: str) -> str:
    return name_of(line) if name_of(line) in TORCH_PACKAGES else line


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_allowed(url: str, hosts: Sequence[str]) -> bool:
    """A folder is looked for inside the sandbox."""
    if not url.startswith(("http://", "https://")):
        return True
    try:
        return is_listed(host_and_port(url), hosts)
    except ValueError:
        return False


def _is_usable(url: str, hosts: Sequence[str], log: Log) -> bool:
    if not url.startswith(("http://", "https://")):
        is_in_repo = url.startswith("./")
        if not is_in_repo:
            log.say(f"{url} is not in the repo, so the install goes on without it.")
        return is_in_repo
    if not _is_allowed(url, hosts):
        log.say(
            f"{_host_of(url)} is not on the challenge's list of hosts, so the install goes on without it."
        )
        return False
    if not _answers(url, hosts):
        log.say(f"{_host_of(url)} does not answer, so the install goes on without it.")
        return False
    return True


def _answers(url: str, hosts: Sequence[str]) -> bool:
    try:
        parsed = httpx2.URL(url)
        # This request leaves from outside the sandbox, so its own reading of the host must be listed too.
        if not is_listed(f"{parsed.host}:{parsed.port or (443 if parsed.scheme == 'https' else 80)}", hosts):
            return False
        status = httpx2.head(parsed, timeout=_PROBE_SECONDS).status_code
    except (httpx2.HTTPError, httpx2.InvalidURL):
        return False
    return status not in (401, 500, 502, 503, 504)
