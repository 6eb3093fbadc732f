"""Python environments: the challenge's compiled base, and over it a layer for a team's requirements."""

import hashlib
import os
import re
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import ValidationError
from uv import find_uv_bin

from evaluator.errors import Failed, Reason
from evaluator.kinds.untrusted import read_untrusted
from evaluator.limits import MB, Limits
from evaluator.running import usage
from evaluator.running.environments.indexes import find_certificates, find_indexes, torch_hosts
from evaluator.running.environments.requirements import without_markdown
from evaluator.running.job import Job, Record
from evaluator.running.log import Log
from evaluator.running.sandboxes.base import Sandbox
from evaluator.running.sandboxes.command import GUEST, PYTHON, Command
from evaluator.running.sandboxes.verdict import require_success
from evaluator.running.workspace import Workspace, locked

_LAYERS_KEPT = 3
_CLEANED = ".medvqa-requirements.txt"
_VERSIONS = ".medvqa-versions.txt"


@dataclass(frozen=True)
class Environment:
    base: Path
    layer: Path
    record: Record


@dataclass(frozen=True)
class Torch:
    """An environment that has it, and the build that it was chosen for."""

    environment: Path
    backend: str


@dataclass(frozen=True)
class Installer:
    """Installing runs the packages' code, so it too happens in the sandbox, with a cache for each team."""

    # The runner's folder.
    folder: Path
    sandbox: Sandbox
    # The build of torch that the GPU needs, as uv names it.
    gpu_backend: str
    log: Log
    stop: threading.Event

    @property
    def _backend(self) -> str:
        return os.environ.get("UV_TORCH_BACKEND") or self.gpu_backend

    def torch(self, base_requirements: Sequence[str], hosts: Sequence[str]) -> Torch:
        """The base's, or else the one that a team would get."""
        has_it = any(Requirement(line).name.lower() == "torch" for line in base_requirements)
        return Torch(self._base(base_requirements if has_it else ["torch"], hosts), self.gpu_backend)

    def prepare(self, job: Job, team: Workspace, repo: Path) -> Environment:
        base = self._base(job.base_requirements, job.allowed_hosts)
        requirements = repo / "requirements.txt"
        given = requirements.read_text("utf-8-sig", errors="replace") if requirements.is_file() else ""
        text = without_markdown(given)
        if text != given:
            self.log.say(f"requirements.txt holds Markdown. It is read as: {', '.join(text.splitlines())}")
        # A rebuilt base may hold other versions than the layer was resolved against.
        key = _key(base, _record(base), text, "" if _is_self_contained(text) else job.commit)
        layer, versions = team.folder / "layers" / key, job.earlier.packages
        if versions and not (_is_ready(layer) and _record(layer).packages == versions):
            self.log.say("The versions that this commit had the first time are installed.")
            layer = layer.with_name(_key(key, versions))
        if _is_ready(layer):
            self.log.say("The environment is cached.")
        else:
            _drop_old(layer.parent)
            # The base's packages are named without their pins: the team's win, and the rest must still fit.
            names = [Requirement(line).name for line in job.base_requirements]
            files = {} if text == given else {_CLEANED: text}
            arguments = ["-r", *(files or ["requirements.txt"]), *names] if text.strip() else []
            if versions:
                # Another machine may need another build of the same torch.
                pins = (
                    f"{name}=={re.sub(r'[+](cu[0-9]+|cpu)$', '', version)}"
                    for name, version in versions.items()
                )
                files[_VERSIONS] = "\n".join(pins)
                arguments = ["-c", _VERSIONS, *(arguments or names)] if arguments or names else []
            self._install(
                team, layer, arguments, job.limits, base=base, repo=repo, files=files, hosts=job.allowed_hosts
            )
        _mark(layer).touch()
        return Environment(base, layer, _record(layer))

    def _base(self, requirements: Sequence[str], hosts: Sequence[str]) -> Path:
        key = _key(PYTHON, sys.version, sorted(requirements), *filter(None, [self._backend]))
        with locked(self.folder / self.sandbox.name / "bases" / key, self.stop) as folder:
            base = folder / "env"
            if not _is_ready(base):
                self.log.say("Building the challenge's base environment. This happens once.")
                try:
                    self._install(Workspace(folder, self.sandbox), base, requirements, Limits(), hosts=hosts)
                except Failed as error:
                    if error.failure.fault == "platform":
                        raise
                    raise Failed(Reason.PLATFORM_ERROR, "The base environment cannot be built.") from error
                usage.remove(folder / "uv")
                _mark(base).touch()
        return base

    def _install(
        self,
        owner: Workspace,
        target: Path,
        arguments: Sequence[str],
        limits: Limits,
        *,
        base: Path | None = None,
        repo: Path | None = None,
        files: Mapping[str, str] = {},
        hosts: Sequence[str] = (),
    ) -> None:
        indexes, certificates, uv = find_indexes(), find_certificates(), Path(find_uv_bin()).resolve()
        usage.remove(target)
        cache = owner.cache("uv", most_bytes=limits.disk_mb * MB // 4)
        with owner.scratch() as scratch:
            for name, text in files.items():
                (scratch.work / name).write_text(text, "utf-8")
            command = Command(
                argv=[PYTHON, "-I", GUEST / "install.py", uv, target, base or "", *arguments],
                cwd=scratch.work,
                tmp=scratch.tmp,
                seconds=limits.install_seconds,
                limits=limits,
                env={
                    **indexes.env,
                    **certificates.env,
                    **({"UV_TORCH_BACKEND": self._backend} if self._backend else {}),
                    "HOME": str(scratch.home),
                    "UV_CACHE_DIR": str(cache),
                    "UV_LINK_MODE": "copy",
                    "UV_NO_CONFIG": "1",
                    "UV_PYTHON_DOWNLOADS": "never",
                },
                readable=[uv, *indexes.folders, *certificates.files, *filter(None, (base, repo))],
                writable=[owner.sandbox.make_writable(target), cache, scratch.work, scratch.home],
                views={repo: scratch.work} if repo else {},
                hosts=[
                    *indexes.hosts,
                    *(indexes.file_hosts() if arguments else ()),
                    *hosts,
                    *(torch_hosts() if self._backend else ()),
                ],
            )
            try:
                require_success(
                    owner.sandbox.run(command, self.log, self.stop), self.log, Reason.INSTALL_FAILED
                )
                _record(target)
            except Failed:
                usage.remove(target)
                raise


def _record(environment: Path) -> Record:
    try:
        return Record.model_validate_json(read_untrusted(environment / "installed.json", most_bytes=MB))
    except (OSError, Failed, ValidationError):
        raise Failed(Reason.INSTALL_FAILED, "A package damaged the environment.") from None


def _is_self_contained(requirements: str) -> bool:
    """False when a line points to a file, a folder or a URL, which can change while the text does not."""
    lines = [line.partition("#")[0].strip() for line in requirements.splitlines()]
    try:
        parsed = [Requirement(line) for line in lines if line]
    except InvalidRequirement:
        return False
    return not any(line.url or line.name.endswith((".whl", ".zip", ".gz")) for line in parsed)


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
