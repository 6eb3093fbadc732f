"""`challenge.lock`: the versions of a challenge's base environment, as JSON."""

from pathlib import Path

from pydantic import ValidationError

from evaluator.base_environment import BaseEnvironment
from evaluator.errors import InputError
from evaluator.paths import write_whole

LOCK_NAME = "challenge.lock"


def read_lock(folder: Path) -> BaseEnvironment | None:
    path = folder / LOCK_NAME
    if not path.is_file():
        return None
    try:
        return BaseEnvironment.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
    except ValidationError:
        raise InputError(f"{path} is damaged. Restore it, or delete it and run `medvqa lock`.") from None


def write_lock(folder: Path, lock: BaseEnvironment) -> None:
    write_whole(folder / LOCK_NAME, f"{lock.model_dump_json(indent=2)}\n".encode(), durable=True)
