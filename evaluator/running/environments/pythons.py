"""Which Python a repo asks for, and where a runner gets one that is not its own."""

import logging
import os
import re
import shutil
import subprocess
import threading
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from uv import find_uv_bin

from evaluator.base_environment import OWN_PYTHON
from evaluator.errors import Failed, Reason
from evaluator.running import usage
from evaluator.running.budget import READY
from evaluator.running.environments.indexes import find_certificates
from evaluator.running.environments.requirements import read_pyproject, read_text, table_at
from evaluator.running.log import Log
from evaluator.running.sandboxes.command import PYTHON
from evaluator.running.workspace import locked

# The programs in guest/ need this much.
_OLDEST_MINOR = 9
_DOWNLOAD_SECONDS = 900


def release_date(python: str) -> date:
    """Since 3.9 there has been one each October."""
    return date(2011 + int(python.partition(".")[2]), 10, 1)


def wanted_python(repo: Path, usual: str, log: Log) -> str:
    """By .python-version, or else by `requires-python` in pyproject.toml. Such as "3.10"."""
    if (repo / ".python-version").is_file():
        named = re.search(r"(?m)^[^#\n]*?(?<![\d.])3\.(\d\d?)\b", read_text(repo / ".python-version"))
        if named:
            return _usable(int(named[1]), log)
        log.say(f".python-version names no version of Python 3, so Python {usual} is used.")
    if not (repo / "pyproject.toml").is_file():
        return usual
    # A file that is not read for its dependencies may hold anything.
    with suppress(Failed, InvalidSpecifier):
        required = SpecifierSet(str(table_at(read_pyproject(repo), "project").get("requires-python", "")))
        fitting = [
            minor for minor in _released_minors() if any(f"3.{minor}.{n}" in required for n in range(30))
        ]
        usual_minor = int(usual.partition(".")[2])
        if fitting and usual_minor not in fitting:
            nearest = min(fitting, key=lambda minor: abs(minor - usual_minor))
            log.say(f"pyproject.toml requires Python {required}, so Python 3.{nearest} is used.")
            return f"3.{nearest}"
    return usual


def find_python(version: str, folder: Path, log: Log, stop: threading.Event) -> Path:
    """The interpreter. Other Pythons of this machine are not used: their folders may hold anything."""
    if version == OWN_PYTHON:
        return PYTHON
    with locked(folder / "pythons" / version, stop) as own:
        if not (own / READY).exists():
            log.say(f"Downloading Python {version}. This happens once.")
            _download(version, own)
            (own / READY).touch()
        return max(own.glob(f"installed/*/bin/python{version}")).resolve()


def folders_of(python: Path) -> list[Path]:
    """What a sandbox must be shown to run this interpreter. It always sees the runner's own."""
    return [] if python == PYTHON else [python.parents[1]]


def _released_minors() -> list[int]:
    today = datetime.now(UTC).date()
    return [minor for minor in range(_OLDEST_MINOR, 100) if release_date(f"3.{minor}") <= today]


def _usable(minor: int, log: Log) -> str:
    if minor < _OLDEST_MINOR:
        log.say(
            f".python-version asks for 3.{minor}. Python 3.{_OLDEST_MINOR} is the oldest here, and is used."
        )
        return f"3.{_OLDEST_MINOR}"
    if minor not in _released_minors():
        raise Failed(Reason.INSTALL_FAILED, f".python-version asks for 3.{minor}, which is not released.")
    log.say(f".python-version asks for Python 3.{minor}.")
    return f"3.{minor}"


def _download(version: str, folder: Path) -> None:
    installed, cache = folder / "installed", folder / "cache"
    for command in _download_commands(version, installed, cache):
        usage.remove(installed)
        try:
            subprocess.run(
                command,
                env=os.environ | find_certificates().env | {"CONDA_PKGS_DIRS": str(cache)},
                capture_output=True,
                check=True,
                timeout=_DOWNLOAD_SECONDS,
                # The sandbox's user must be able to read it.
                umask=0o022,
            )
        except subprocess.SubprocessError as error:
            said = getattr(error, "stderr", None) or b""
            logging.getLogger(__name__).warning("%s %s", error, said[-1000:].decode(errors="replace"))
        else:
            return
        finally:
            usage.remove(cache)
    raise Failed(
        Reason.NETWORK_UNAVAILABLE,
        f"Python {version} cannot be downloaded. The runner must reach GitHub or UV_PYTHON_INSTALL_MIRROR, "
        "or have micromamba for conda-forge.",
    )


def _download_commands(version: str, installed: Path, cache: Path) -> list[list[str]]:
    """From conda-forge, and then from where uv has its builds. Each makes a folder in `installed`."""
    from_conda = ["create", "--yes", "--always-copy", "--override-channels", "--channel=conda-forge"]
    from_conda += [f"--root-prefix={cache}", f"--prefix={installed / 'conda'}", f"python={version}"]
    from_uv = ["python", "install", "--no-bin", "--no-cache", "--compile-bytecode"]
    from_uv += [f"--install-dir={installed}", version]
    commands = [["micromamba", *from_conda]] if shutil.which("micromamba") else []
    return [*commands, [find_uv_bin(), *from_uv]]
