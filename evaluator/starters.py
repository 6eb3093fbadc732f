"""The starter repos."""

import json
import re
from collections.abc import Mapping

from evaluator.errors import InputError
from evaluator.kinds import script_name
from evaluator.paths import TEMPLATES


def starter_files(name: str, task: int) -> dict[str, str]:
    starters = {path.parent.name: path.parent for path in sorted(TEMPLATES.glob("*/requirements.txt"))}
    source = starters.get(name)
    if not source:
        raise InputError(f"The starter {name!r} is not one of {', '.join(starters)}.")
    return {
        re.sub(r"^submission_task.*", script_name(task), path.relative_to(source).as_posix()): path.read_text(
            "utf-8"
        )
        for path in (*source.glob("*.*"), *source.glob("*/**/*.py"))
    }


def model_files(task: int, settings: Mapping[str, object]) -> dict[str, str]:
    """A repo that asks the model of these settings."""
    return starter_files("any_model", task) | {"model.json": json.dumps(settings, indent=2) + "\n"}
