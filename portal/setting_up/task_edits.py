"""A task's form, and what it changes in the task's table of the challenge file."""

from typing import Any, Literal

import tomlkit
from pydantic import BaseModel, Field, PositiveInt

from evaluator.challenge.config import Task
from evaluator.encoders import USUAL_ENCODER
from evaluator.kinds import KINDS
from evaluator.metrics import METRICS


class TaskEdit(BaseModel):
    number: PositiveInt = Field(le=1000)
    title: str
    kind: str
    metrics: list[str] | str = Field(
        description="Ids, as a list or separated by commas. Those that have options in the file stay."
    )
    rank_by: str = Field(description="A metric's id or name")
    accepts: Literal["repo", "file", "both"]
    extra_columns: str = ""
    offers_train: bool = False


def apply_edit(edit: TaskEdit, table: Any, before: Task | None) -> None:
    """`table` is the task's in the file. A new task has no `before`."""
    if table.get("kind") != edit.kind:
        table["starter"] = KINDS[edit.kind].light_starter if edit.kind in KINDS else "plain"
    ids = _set_metrics(edit, table)
    chosen = [METRICS[id_] for id_ in ids if id_ in METRICS]
    if any(metric.reads == "encoder" for metric in chosen) and not table.get("encoder"):
        table["encoder"] = USUAL_ENCODER
    rank_by = edit.rank_by.strip()
    if rank_by in ids and rank_by in METRICS:
        rank_by = METRICS[rank_by].name
    known = (*chosen, *(before.scorers if before else ()), *METRICS.values())
    directions = (metric.direction for metric in known if metric.name == rank_by)
    downloads = [split for split in table.get("downloads", ["sample"]) if split != "train"]
    table.update(
        title=edit.title,
        kind=edit.kind,
        rank_by=rank_by,
        direction=next(directions, table.get("direction", "higher")),
        accepts=_accepted(edit, table),
        extra_columns=_listed(edit.extra_columns),
        downloads=[*downloads, "train"] if edit.offers_train else downloads,
    )


def _set_metrics(edit: TaskEdit, table: Any) -> list[str]:
    """Returns the ids. The form has ticks, which say nothing of the board's order, so that stays."""
    old = table.unwrap().get("metrics", [])
    old_ids = [metric for metric in old if isinstance(metric, str)]
    if isinstance(edit.metrics, str):
        ids = _listed(edit.metrics)
    else:
        kept = [id_ for id_ in old_ids if id_ in edit.metrics or id_ not in METRICS]
        ids = list(dict.fromkeys([*kept, *edit.metrics]))
    if ids != old_ids:
        metrics = tomlkit.array()
        metrics.extend([*ids, *(metric for metric in old if not isinstance(metric, str))])
        table["metrics"] = metrics
    return ids


def _accepted(edit: TaskEdit, table: Any) -> list[str]:
    offered = ["repo", "file"] if edit.accepts == "both" else [edit.accepts]
    not_in_the_form = [entrant for entrant in table.get("accepts", []) if entrant not in ("repo", "file")]
    takes_models = edit.accepts != "file" and edit.kind in KINDS and KINDS[edit.kind].takes_models
    if "model" in not_in_the_form and not takes_models:
        not_in_the_form.remove("model")
    return [*offered, *not_in_the_form]


def _listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]
