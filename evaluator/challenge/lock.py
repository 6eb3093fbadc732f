"""`challenge.lock`: the versions of a challenge's base environment, as JSON."""

import re
from pathlib import Path

from packaging.version import InvalidVersion, Version
from pydantic import ValidationError

from evaluator.base_environment import BaseEnvironment
from evaluator.errors import InputError
from evaluator.messages import OnServer
from evaluator.paths import write_whole

LOCK_NAME = "challenge.lock"


def read_lock(folder: Path) -> BaseEnvironment | None:
    path = folder / LOCK_NAME
    if not path.is_file():
        return None
    lock = parse_lock(path.read_bytes())
    if lock is None:
        raise InputError(path, " is damaged. ", OnServer("Restore it, or delete it and run `medvqa lock`."))
    return lock


def parse_lock(content: bytes) -> BaseEnvironment | None:
    """None if it is damaged."""
    try:
        lock = BaseEnvironment.model_validate_json(content.decode("utf-8-sig", errors="replace"))
    except ValidationError:
        return None
    if lock.versions is None or not is_python(lock.python):
        return None
    return lock if all(is_pin(name, version) for name, version in lock.versions.items()) else None


def is_python(version: str) -> bool:
    return bool(re.fullmatch(r"3\.[0-9]+", version))


def is_pin(name: str, version: str) -> bool:
    """Whether `name==version` is one line of a requirements file, and no more."""
    try:
        Version(version)
    except InvalidVersion:
        return False
    return bool(re.fullmatch(r"(?a)[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?==\S+", f"{name}=={version}"))


def write_lock(folder: Path, lock: BaseEnvironment) -> None:
    write_whole(folder / LOCK_NAME, f"{lock.model_dump_json(indent=2)}\n".encode(), durable=True)
