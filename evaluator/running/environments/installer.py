"""Python environments: the challenge's compiled base, and over it a layer for a team's requirements."""

import hashlib
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from pydantic import ValidationError

from evaluator.base_environment import OWN_PYTHON, BaseEnvironment, minor_version
from evaluator.errors import Failed, Reason
from evaluator.kinds.untrusted import read_untrusted
from evaluator.limits import MB
from evaluator.running import usage
from evaluator.running.environments.fitting import fit_to_gpu, fit_to_network
from evaluator.running.environments.indexes import install_hosts
from evaluator.running.environments.pythons import find_python, folders_of, wanted_python
from evaluator.running.environments.requirements import Requirements, name_of, read_requirements
from evaluator.running.environments.resolving import resolve, resolve_base
from evaluator.running.environments.torch_builds import TORCH_PACKAGES, TorchBuild, without_build
from evaluator.running.environments.uv import Uv
from evaluator.running.job import Job, Record
from evaluator.running.log import Log
from evaluator.running.sandboxes.base import Sandbox
from evaluator.running.workspace import Workspace, locked

_LAYERS_KEPT = 3


@dataclass(frozen=True)
class Environment:
    python: Path
    base: Path
    layer: Path
    record: Record


@dataclass(frozen=True)
class Torch:
    """An environment that has it, and the build that it was chosen for."""

    environment: Path
    backend: str
    # Of its interpreter, if that is not the runner's own.
    python_folders: Sequence[Path] = ()


@dataclass(frozen=True)
class Installer:
    # The runner's folder.
    folder: Path
    sandbox: Sandbox
    gpu_build: TorchBuild
    log: Log
    stop: threading.Event

    @property
    def _build(self) -> TorchBuild:
        return replace(self.gpu_build, backend=os.environ.get("UV_TORCH_BACKEND") or self.gpu_build.backend)

    def torch(self, base: BaseEnvironment, hosts: Sequence[str]) -> Torch:
        """The base's, or else the one that a team would get."""
        if not any(name_of(line) == "torch" for line in base.requirements):
            base = BaseEnvironment(requirements=("torch",))
        version = base.python or OWN_PYTHON
        python = find_python(version, self.folder, self.log, self.stop)
        return Torch(self._base(base, version, hosts), self.gpu_build.backend, folders_of(python))

    def for_tools(self, requirements: Sequence[str], hosts: Sequence[str]) -> Path | None:
        """None if they need no package."""
        if not requirements:
            return None
        try:
            return self._base(BaseEnvironment(requirements=tuple(requirements)), OWN_PYTHON, hosts)
        except Failed as error:
            if error.failure.reason != Reason.PLATFORM_ERROR:
                raise
            raise Failed(Reason.TOOL_FAILED, "The packages of the tools cannot be installed.") from None

    def prepare(
        self, job: Job, team: Workspace, repo: Path, *, versions: Mapping[str, str] = {}
    ) -> Environment:
        """With `versions`, those and no others are installed."""
        usual = job.base.python or OWN_PYTHON
        version = minor_version(job.earlier.python) or wanted_python(repo, usual, self.log)
        python = find_python(version, self.folder, self.log, self.stop)
        base = self._base(job.base, version, job.allowed_hosts)
        wanted, backend = self._requirements(job, repo, self.log)
        # A rebuilt base may hold other versions than the layer was resolved against.
        key = _key(base, _record(base), wanted, "" if wanted.is_self_contained else job.commit)
        layer = team.folder / "layers" / key
        if versions and not (_is_ready(layer) and _record(layer).packages == versions):
            layer = layer.with_name(_key(key, versions))
        if _is_ready(layer):
            self.log.say("The environment is cached.")
        else:
            _drop_old(layer.parent)
            if versions or wanted != Requirements():
                wanted = _held_to(_with_base(wanted, job.base), versions)
            _install(self._uv(job, team, repo), wanted, layer, python=python, backend=backend, base=base)
        _mark(layer).touch()
        # A team's package can write the record, and the version of Python later names a folder of ours.
        record = Record(python=_record(base).python, packages=_record(layer).packages)
        return Environment(python, base, layer, record)

    def versions_as_of(
        self, instant: datetime, job: Job, team: Workspace, repo: Path, installed: Record
    ) -> dict[str, str]:
        """What the team would have had then, with the torch that is installed."""
        # The log stays quiet, so that it still ends with the script's crash.
        wanted, _ = self._requirements(job, repo, Log(1024))
        torch = {
            name: version
            for name, version in without_build(installed.packages).items()
            if name in TORCH_PACKAGES
        }
        uv = replace(self._uv(job, team, repo), log=Log(1024))
        return resolve(uv, _with_base(wanted, job.base), minor_version(installed.python), instant, torch)

    def _requirements(self, job: Job, repo: Path, log: Log) -> tuple[Requirements, str]:
        """With the backend to install them with."""
        wanted, backend = fit_to_gpu(read_requirements(repo, log), self._build, log)
        if wanted.index or wanted.extra_indexes or wanted.links:
            wanted = fit_to_network(wanted, install_hosts(job.allowed_hosts), log)
        return wanted, backend

    def _uv(self, job: Job, team: Workspace, repo: Path) -> Uv:
        return Uv(team, self.log, self.stop, job.limits, job.allowed_hosts, repo)

    def _base(self, asked: BaseEnvironment, version: str, hosts: Sequence[str]) -> Path:
        python, backend = find_python(version, self.folder, self.log, self.stop), self._build.backend
        packages = asked.packages_as_of if asked.versions is None else sorted(asked.versions.items())
        key = _key(python, sys.version, sorted(asked.requirements), packages, backend)
        with locked(self.folder / self.sandbox.name / "bases" / key, self.stop) as folder:
            base = folder / "env"
            if not _is_ready(base):
                self.log.say("Building the challenge's base environment. This happens once.")
                uv = Uv(Workspace(folder, self.sandbox), self.log, self.stop, allowed_hosts=hosts)
                try:
                    wanted = _base_requirements(uv, asked, version, backend)
                    _install(uv, wanted, base, python=python, backend=backend)
                except Failed as error:
                    raise _base_failure(error, asked, version) from error
                usage.remove(folder / "uv")
                _mark(base).touch()
        return base


def _base_requirements(uv: Uv, base: BaseEnvironment, python: str, backend: str) -> Requirements:
    if base.versions is None and base.packages_as_of:
        base = resolve_base(uv, base)
    pins = []
    for name, version in (base.versions or {}).items():
        # Another Python, or an old GPU, may have no build of the locked version. It gets the last before it.
        may_lack_it = python != base.python or (backend and name in TORCH_PACKAGES)
        pins.append(f"{name}<={version.partition('+')[0]}" if may_lack_it else f"{name}=={version}")
    return Requirements(lines=list(base.requirements), constraints=pins)


def _base_failure(error: Failed, base: BaseEnvironment, python: str) -> Failed:
    usual = base.python or OWN_PYTHON
    if error.failure.fault == "platform":
        return Failed(error.failure.reason, error.failure.detail)
    if python == usual:
        return Failed(Reason.PLATFORM_ERROR, "The base environment cannot be built.")
    return Failed(
        Reason.INSTALL_FAILED,
        f"The challenge's base environment cannot be built for Python {python}. Its own is {usual}.",
    )


def _with_base(wanted: Requirements, base: BaseEnvironment) -> Requirements:
    """The base's packages are named without their pins: the team's win, and the rest must still fit."""
    return replace(wanted, lines=[*wanted.lines, *map(name_of, base.requirements)])


def _held_to(wanted: Requirements, versions: Mapping[str, str]) -> Requirements:
    """Another machine may need another build of the same torch."""
    pins = {name: f"{name}=={version}" for name, version in without_build(versions).items()}
    # Such a package need not fit the others, so the others must not be held to fit it.
    apart = [
        pins.pop(name_of(line), line) if "://" not in line else line for line in wanted.without_dependencies
    ]
    return replace(wanted, constraints=[*wanted.constraints, *pins.values()], without_dependencies=apart)


def _install(
    uv: Uv, wanted: Requirements, target: Path, *, python: Path, backend: str, base: Path | None = None
) -> None:
    usage.remove(target)
    try:
        uv.install(wanted, target, python=python, backend=backend, base=base)
        _record(target)
    except Failed:
        usage.remove(target)
        raise


def _record(environment: Path) -> Record:
    try:
        return Record.model_validate_json(read_untrusted(environment / "installed.json", most_bytes=MB))
    except (OSError, Failed, ValidationError):
        raise Failed(Reason.INSTALL_FAILED, "A package damaged the environment.") from None


def _key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _mark(environment: Path) -> Path:
    # Beside the folder, where the code that is being installed cannot write.
    return environment.with_suffix(".ready")


def _is_ready(environment: Path) -> bool:
    return _mark(environment).exists()


def _drop_old(layers: Path) -> None:
    marks = sorted(layers.glob("*.ready"), key=lambda mark: mark.stat().st_mtime, reverse=True)
    for mark in marks[_LAYERS_KEPT - 1 :]:
        mark.unlink()
    for layer in layers.glob("*"):
        if not _is_ready(layer):
            usage.remove(layer)
