"""An uploaded table's columns, and what each seems to hold. The import's own reader reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from evaluator.benchmarks import format_of
from evaluator.benchmarks.image_cells import image_name
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from evaluator.importing.importer import PATIENT
from evaluator.importing.prompts import PROMPT_COLUMNS
from evaluator.tables.rows import Row

# Chosen for a role, it says that no column has it, whatever their names.
NO_COLUMN = "-"
_READ_ROWS = 200


@dataclass(frozen=True)
class Header:
    task: int
    table: str
    # Each column's first value.
    columns: dict[str, str]
    # For each role that the task has, the column that its name would give it, if any.
    found: dict[str, str]
    # By role, what the rows themselves speak for.
    suggested: dict[str, str]


def header_of(challenge: Challenge, number: int, path: Path) -> Header:
    task = challenge.config.task(number)
    format_ = format_of(task)
    if task.task_kind.source == "prompts":
        columns, roles = PROMPT_COLUMNS, ["image", "prompt"]
    else:
        columns = format_.columns(is_whole=task.runs_jobs)
        options = ["options"] if "options" in task.task_kind.columns else []
        roles = ["image", "question", *options, "answer", "case", "key", "question_type"]
    rows = list(islice(format_.question_rows(path, replace(columns, is_preview=True)), _READ_ROWS))
    if not rows:
        raise InputError(f"{path.name} has no rows.")
    first = rows[0]
    values = {name: _shortened(first.cells.get(ours)) for name, ours in first.names.items() if name}
    found = {role: first.own_name(role) if role in first.cells and role != "case" else "" for role in roles}
    if not found["image"] and "image_id" in first.cells:
        found["image"] = first.own_name("image_id")
    return Header(number, path.name, values, found, _suggestions(rows) if "case" in roles else {})


def _shortened(value: object) -> str:
    return "" if value is None else str(value)[:60]


def _suggestions(rows: Sequence[Row]) -> dict[str, str]:
    suggested, first = {}, rows[0]
    patients = list(filter(PATIENT.fullmatch, first.names))
    keys = [str(row.cells.get("key")) for row in rows]
    if "key" in first.cells and len(set(keys)) < len(keys):
        suggested["key"] = NO_COLUMN
        patients.append(first.own_name("key"))
    for name in patients:
        if _keeps_images_whole(rows, first.column(name)):
            return suggested | {"case": name}
    return suggested


def _keeps_images_whole(rows: Sequence[Row], column: str) -> bool:
    """A patient's column does. One that numbers each image's questions does not."""
    by_image: dict[str, object] = {}
    for row in rows:
        value, image = row.cells.get(column), image_name(row)
        if value in (None, "") or (image and by_image.setdefault(image, value) != value):
            return False
    return True
