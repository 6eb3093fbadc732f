"""Runs uv in the sandbox, since resolving and installing run the packages' own code."""

import json
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from uv import find_uv_bin

from evaluator.errors import Failed, Reason
from evaluator.kinds.untrusted import read_untrusted
from evaluator.limits import MB, Limits
from evaluator.running.environments.indexes import find_certificates, find_indexes, install_hosts
from evaluator.running.environments.pythons import folders_of
from evaluator.running.environments.requirements import Requirements, name_of
from evaluator.running.environments.torch_builds import TORCH_PACKAGES
from evaluator.running.log import Log
from evaluator.running.sandboxes.command import GUEST, Command
from evaluator.running.sandboxes.verdict import require_success
from evaluator.running.workspace import Scratch, Workspace

# They lie beside the repo's files, since a requirement's path is relative to those.
_LINES = ".medvqa-requirements.txt"
_CONSTRAINTS = ".medvqa-constraints.txt"
_WITHOUT_DEPENDENCIES = ".medvqa-no-deps.txt"
_RESOLVED = ".medvqa-resolved.txt"


@dataclass(frozen=True)
class Uv:
    # Whose download cache is used.
    owner: Workspace
    log: Log
    stop: threading.Event
    limits: Limits = field(default_factory=Limits)
    allowed_hosts: Sequence[str] = ()
    repo: Path | None = None

    def resolve(
        self, wanted: Requirements, flags: Sequence[str], preferred: Mapping[str, str]
    ) -> dict[str, str]:
        """The version of each package from an index. A preferred one is kept wherever it fits."""
        with self._scratch(wanted) as scratch:
            pins = "".join(f"{name}=={version}\n" for name, version in preferred.items())
            (scratch.work / _RESOLVED).write_text(pins, "utf-8")
            sources = [_LINES, "pyproject.toml"] if wanted.from_project else [_LINES]
            arguments = ["pip", "compile", "--quiet", "--no-annotate", "--output-file", _RESOLVED, *sources]
            self._run([_program(), *arguments, *_options(wanted), *flags], wanted, scratch)
            try:
                resolved = read_untrusted(scratch.work / _RESOLVED, most_bytes=MB).decode(errors="replace")
            except (OSError, Failed):
                raise Failed(Reason.INSTALL_FAILED, "A package damaged the list of versions.") from None
        return dict(re.findall(r"(?am)^([\w.-]+)==([\w.!+-]+)", resolved))

    def install(
        self, wanted: Requirements, target: Path, *, python: Path, backend: str, base: Path | None = None
    ) -> None:
        plan = {
            "uv": str(_program()),
            "folder": str(target),
            "base": str(base or ""),
            "options": [*_options(wanted), *([f"--torch-backend={backend}"] if backend else [])],
            "files": [
                *([_LINES] if wanted.lines else []),
                *(["pyproject.toml"] if wanted.from_project else []),
            ],
            "without_dependencies": _WITHOUT_DEPENDENCIES if wanted.without_dependencies else "",
            # Any of them can decide which torch a package must be built against.
            "torch": [
                line.partition(" --hash")[0] for line in wanted.lines if name_of(line) in TORCH_PACKAGES
            ],
        }
        with self._scratch(wanted) as scratch:
            self._run(
                [python, "-I", GUEST / "install.py", json.dumps(plan)],
                wanted,
                scratch,
                readable=[*folders_of(python), *([base] if base else [])],
                writable=[self.owner.sandbox.make_writable(target)],
            )

    @contextmanager
    def _scratch(self, wanted: Requirements) -> Iterator[Scratch]:
        files = {
            _LINES: wanted.lines,
            _CONSTRAINTS: wanted.constraints,
            _WITHOUT_DEPENDENCIES: wanted.without_dependencies,
        }
        with self.owner.scratch() as scratch:
            for name, lines in files.items():
                (scratch.work / name).write_text("\n".join(lines), "utf-8")
            yield scratch

    def _run(
        self,
        argv: Sequence[str | Path],
        wanted: Requirements,
        scratch: Scratch,
        *,
        readable: Sequence[Path] = (),
        writable: Sequence[Path] = (),
    ) -> None:
        indexes, certificates = find_indexes(), find_certificates()
        cache = self.owner.cache("uv", most_bytes=self.limits.disk_mb * MB // 4)
        repo = [self.repo] if self.repo else []
        command = Command(
            argv=argv,
            cwd=scratch.work,
            tmp=scratch.tmp,
            seconds=self.limits.install_seconds,
            limits=self.limits,
            env={
                **_with_own_indexes(indexes.env, wanted),
                **certificates.env,
                "HOME": str(scratch.home),
                "UV_CACHE_DIR": str(cache),
                "UV_LINK_MODE": "copy",
                "UV_NO_CONFIG": "1",
                "UV_PYTHON_DOWNLOADS": "never",
                # git would wait for the password of a repo that does not exist.
                "GIT_TERMINAL_PROMPT": "0",
            },
            readable=[_program(), *indexes.folders, *certificates.files, *repo, *readable],
            writable=[cache, scratch.work, scratch.home, *writable],
            views=dict.fromkeys(repo, scratch.work),
            hosts=install_hosts(self.allowed_hosts) if wanted != Requirements() else [],
        )
        require_success(self.owner.sandbox.run(command, self.log, self.stop), self.log, Reason.INSTALL_FAILED)


def _program() -> Path:
    return Path(find_uv_bin()).resolve()


def _options(wanted: Requirements) -> list[str]:
    return [*wanted.options, *([f"--constraints={_CONSTRAINTS}"] if wanted.constraints else [])]


def _with_own_indexes(machines: Mapping[str, str], wanted: Requirements) -> dict[str, str]:
    """As for pip, a file's `--index-url` takes the place of all the machine's indexes."""
    default = wanted.index or machines.get("UV_DEFAULT_INDEX", "")
    extra = [] if wanted.index else machines.get("UV_EXTRA_INDEX_URL", "").split()
    links = machines.get("UV_FIND_LINKS", "").split(",")
    env = {
        **machines,
        "UV_DEFAULT_INDEX": default,
        "UV_EXTRA_INDEX_URL": " ".join([*extra, *wanted.extra_indexes]),
        "UV_FIND_LINKS": ",".join(filter(None, [*links, *wanted.links])),
    }
    return {name: value for name, value in env.items() if value}
