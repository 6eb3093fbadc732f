"""What a repo asks to have installed, read as pip would read it."""

import json
import re
import tomllib
from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from evaluator.errors import Failed, Reason
from evaluator.limits import MB
from evaluator.running.environments.markdown import without_markdown
from evaluator.running.environments.pip_lines import logical_lines, parse_line
from evaluator.running.log import Log

_MOST_FILES = 50
# What `pip freeze` writes for a package that conda has installed.
_FROM_CONDA = re.compile(r"([\w.-]+) @ file:///\S*/work(/\S*)?")


@dataclass
class Requirements:
    # As in a requirements file, with no option that concerns the whole file.
    lines: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    # Installed last, and without their dependencies.
    without_dependencies: list[str] = field(default_factory=list)
    # Empty for the runner's own.
    index: str = ""
    extra_indexes: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    # Further flags for uv.
    options: list[str] = field(default_factory=list)
    # Whether uv must ask the project's build backend for its dependencies.
    from_project: bool = False

    @property
    def names(self) -> set[str]:
        return {name for name in map(name_of, [*self.lines, *self.without_dependencies]) if name}

    @property
    def is_self_contained(self) -> bool:
        """False when it points to a file, a folder or a URL, which can change while the text does not."""
        parsed = map(parse_requirement, [*self.lines, *self.constraints, *self.without_dependencies])
        is_by_name = all(requirement and not requirement.url for requirement in parsed)
        return is_by_name and not self.links and not self.from_project


def parse_requirement(line: str) -> Requirement | None:
    """None for a line that names no package, such as a path."""
    try:
        requirement = Requirement(line.partition(" --hash")[0])
    except InvalidRequirement:
        return None
    return None if requirement.name.endswith((".whl", ".zip", ".gz")) else requirement


def name_of(line: str) -> str:
    requirement = parse_requirement(line)
    return canonicalize_name(requirement.name) if requirement else ""


def read_requirements(repo: Path, log: Log) -> Requirements:
    """Of requirements.txt, or else of pyproject.toml."""
    reader = _Reader(repo.resolve(), log)
    if (repo / "requirements.txt").is_file():
        reader.read_file(repo / "requirements.txt", is_constraint=False)
        if any(" --hash" in line for line in reader.found.lines):
            log.say("Hashes are checked where they are given, and a package without one is installed too.")
    elif (repo / "pyproject.toml").is_file():
        log.say("There is no requirements.txt, so the dependencies in pyproject.toml are installed.")
        reader.read_project()
    return reader.found


def read_text(path: Path) -> str:
    """PowerShell saves the output of `pip freeze` as UTF-16."""
    if path.stat().st_size > MB:
        raise Failed(Reason.INSTALL_FAILED, f"{path.name} has more than 1 MB.")
    content = path.read_bytes()
    return content.decode(json.detect_encoding(content), errors="replace")


def read_pyproject(repo: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(repo / "pyproject.toml"))
    except (ValueError, RecursionError) as error:
        raise Failed(Reason.INSTALL_FAILED, f"pyproject.toml is not valid TOML: {error}.") from None


def table_at(document: Any, *keys: str) -> dict[str, Any]:
    """Empty where the document has none."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


class _Reader:
    def __init__(self, repo: Path, log: Log) -> None:
        self._repo, self._log = repo, log
        # Each file, with whether it was read as constraints.
        self._seen: set[tuple[Path, bool]] = set()
        self._indexes_of_commands: set[str] = set()
        self.found = Requirements()

    def read_file(self, path: Path, *, is_constraint: bool) -> None:
        reading = (path.resolve(), is_constraint)
        if reading in self._seen:
            self._log.say(f"{path.name} is named again, and is read only once.")
            return
        self._seen.add(reading)
        if len(self._seen) > _MOST_FILES:
            raise Failed(Reason.INSTALL_FAILED, f"requirements.txt names more than {_MOST_FILES} files.")
        given = read_text(path)
        text = without_markdown(given)
        if text != given:
            self._log.say(f"{path.name} holds Markdown. It is read as: {', '.join(text.splitlines())}")
        for line in logical_lines(text):
            self._read_line(line, path, is_constraint=is_constraint)

    def read_project(self) -> None:
        document = read_pyproject(self._repo)
        project = table_at(document, "project")
        dependencies = project.get("dependencies")
        if dependencies is None:
            is_dynamic = "dependencies" in str(project.get("dynamic"))
            self.found.from_project = is_dynamic or bool(table_at(document, "tool", "poetry", "dependencies"))
            return
        if not isinstance(dependencies, list):
            raise Failed(Reason.INSTALL_FAILED, "In pyproject.toml, dependencies must be a list.")
        sources = table_at(document, "tool", "uv", "sources")
        self.found.lines = [_with_source(str(line), sources) for line in dependencies]

    def _read_line(self, line: str, path: Path, *, is_constraint: bool) -> None:
        parsed = parse_line(line)
        if parsed.is_command:
            self._log.say(f"The command `{line}` is read as its packages and options.")
        elif parsed.is_idle or parsed.idle_value:
            self._log.say(f"`{line}` has an option that is not needed here, and is ignored.")
        if parsed.no_deps and parsed.packages:
            self._log.say(f"The dependencies of {', '.join(parsed.packages)} are not installed.")
        elif parsed.no_deps and not parsed.editable:
            self._log.say(f"`{line}` names no package, so --no-deps is ignored.")
        if parsed.is_command or not parsed.packages:
            self._take_options(parsed, path)
        elif parsed.index_url or parsed.extra_index_url or parsed.find_links or parsed.pre:
            self._log.say(f"As by pip, the options in `{line}` are ignored. They need a line of their own.")
        self._take_packages(parsed, is_constraint=is_constraint)
        for name in parsed.requirement:
            self._include(name, path, is_constraint=False)
        for name in parsed.constraint:
            self._include(name, path, is_constraint=True)

    def _take_options(self, parsed: Namespace, path: Path) -> None:
        found = self.found
        if parsed.index_url and parsed.is_command and parsed.packages:
            # It is meant for this command's packages, and the other lines still need the usual index.
            found.extra_indexes.append(parsed.index_url)
        elif parsed.index_url:
            # As with pip, it also takes the place of the extra indexes on the lines above.
            found.index = parsed.index_url
            found.extra_indexes = [url for url in found.extra_indexes if url in self._indexes_of_commands]
        found.extra_indexes += parsed.extra_index_url
        if parsed.is_command:
            self._indexes_of_commands.update([parsed.index_url, *parsed.extra_index_url])
        for link in parsed.find_links:
            beside = self._inside_repo(path.parent / link)
            found.links.append(f"./{beside.relative_to(self._repo)}" if beside else link)
        found.options += [f"--allow-insecure-host={host}" for host in parsed.trusted_host]
        found.options += [f"--no-binary={names}" for names in parsed.no_binary]
        found.options += [f"--only-binary={names}" for names in parsed.only_binary]
        if parsed.pre:
            found.options.append("--prerelease=allow")
        if parsed.no_index:
            found.options.append("--no-index")

    def _take_packages(self, parsed: Namespace, *, is_constraint: bool) -> None:
        found = self.found
        hashes = "".join(f" --hash={digest}" for digest in parsed.hash)
        lines = [self._without_conda_path(package) + hashes for package in parsed.packages]
        # uv takes only a folder as editable, and nobody edits a clone here.
        lines += [target if "://" in target else f"-e {target}" for target in parsed.editable]
        if is_constraint:
            found.constraints += lines
        elif parsed.no_deps:
            found.without_dependencies += lines
        else:
            found.lines += lines
        for name in filter(None, map(name_of, lines)):
            found.options += [f"--config-settings-package={name}:{pair}" for pair in parsed.config_settings]
            if parsed.upgrade:
                found.options.append(f"--upgrade-package={name}")

    def _without_conda_path(self, package: str) -> str:
        from_conda = _FROM_CONDA.fullmatch(package)
        if not from_conda:
            return package
        self._log.say(f"{from_conda[1]} points to a folder of conda's, so it is installed by its name.")
        return from_conda[1]

    def _include(self, name: str, path: Path, *, is_constraint: bool) -> None:
        if "://" in name:
            self.found.lines.append(f"{'-c' if is_constraint else '-r'} {name}")
            return
        included = self._inside_repo(path.parent / name)
        if not included or not included.is_file():
            raise Failed(Reason.INSTALL_FAILED, f"{path.name} names {name[:200]}, which is not in the repo.")
        self.read_file(included, is_constraint=is_constraint)

    def _inside_repo(self, path: Path) -> Path | None:
        """This code runs outside the sandbox, so it must not look at any other file."""
        try:
            resolved = path.resolve()
            return resolved if resolved.is_relative_to(self._repo) and resolved.exists() else None
        except (OSError, ValueError):
            return None


def _with_source(line: str, sources: dict[str, Any]) -> str:
    """A dependency with the place that `[tool.uv.sources]` gives it. An index is not followed."""
    requirement = parse_requirement(line)
    if not requirement:
        return line
    source = table_at(sources, requirement.name)
    if "git" in source:
        revision = source.get("rev") or source.get("tag") or source.get("branch")
        url = f"git+{source['git']}@{revision}" if revision else f"git+{source['git']}"
    else:
        url = source.get("url", "")
    if url and "subdirectory" in source:
        url += f"#subdirectory={source['subdirectory']}"
    if url:
        requirement.url = url
        requirement.specifier = SpecifierSet()
        return str(requirement)
    return f"./{source['path']}" if "path" in source else line
