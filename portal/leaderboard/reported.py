"""Results from papers, shown beside the entries as "reported, not run here"."""

import tempfile
from pathlib import Path

from evaluator.challenge.config import Task
from evaluator.errors import InputError
from evaluator.items import Split
from evaluator.tables import read_table
from evaluator.tables.rows import Columns, Row, plain_name
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.leaderboard.entries import DECIMALS
from portal.store.edits import set_edit
from portal.submissions.uploads import safe_name

_MOST_ROWS = 500


def import_reported(
    portal: Portal, actor: Actor, number: int, *, name: str, content: bytes, columns: str, percent: bool
) -> int:
    """It replaces the task's earlier ones. `columns` is like `accuracy=overall, recognition=recog`."""
    actor.require_organizer()
    task = portal.task(number)
    groups = {
        plain_name(group): (dimension, group)
        for item in portal.challenge.items(number, Split.PUBLIC)
        for dimension, group in item.groups.items()
        if dimension in task.groups
    }
    usual = {
        "model": "model name team algorithm system method",
        "label": "label input",
        **{metric.name: f"{metric.name} {plain_name(metric.title)}" for metric in task.scorers},
    }
    usual[task.rank_by] += " overall score"
    chosen = {
        plain_name(ours): theirs.strip()
        for ours, _, theirs in (p.partition("=") for p in columns.split(",") if p.strip())
    }
    if unknown := chosen.keys() - usual.keys() - groups.keys():
        raise InputError(f"{min(unknown)!r} is not one of {', '.join([*usual, *list(groups)[:12]])}.")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, safe_name(name))).write_bytes(content)
        table = read_table(path, Columns(usual, ["model", task.rank_by], chosen))
        rows = [_result(task, row, groups, 100 if percent else 1) for row in table]
    if not 0 < len(rows) <= _MOST_ROWS:
        raise InputError(f"The table has {len(rows):,} rows, and may have 1 to {_MOST_ROWS}.")
    with organizing(portal, actor, "reported results imported", f"task {number}: {len(rows)} rows") as action:
        set_edit(action.session, f"reported/{number}", rows)
    return len(rows)


def remove_reported(portal: Portal, actor: Actor, number: int) -> None:
    with organizing(portal, actor, "reported results removed", f"task {number}") as action:
        set_edit(action.session, f"reported/{number}", None)


def _result(task: Task, row: Row, groups: dict[str, tuple[str, str]], scale: int) -> dict[str, object]:
    def score(column: str) -> float | None:
        if (value := row.decimal(column)) is None:
            return None
        value /= 1 if row.text(column).endswith("%") else scale
        if not task.is_generation and not 0 <= value <= 1:
            raise row.error(
                f"the {column} {row.text(column)} is not from 0 to 1. Say so if the table is in percent"
            )
        return round(value, DECIMALS)

    scores = {m.name: value for m in task.scorers if (value := score(m.name)) is not None}
    if task.rank_by not in scores:
        raise row.error(f"the {task.rank_by} is missing")
    by_group: dict[str, dict[str, float]] = {}
    for column, (dimension, group) in groups.items():
        if (value := score(column)) is not None:
            by_group.setdefault(dimension, {})[group] = value
    notes = [
        f"{column}: {row.text(column)}"
        for column in ("mode", "params", "source")
        if row.text(column).strip("-")
    ]
    return {
        "team": " ".join(row.text("model", required=True).split())[:100],
        "scores": scores,
        "by_group": by_group,
        "label": row.text("label")[:60],
        "method": "; ".join(notes)[:500],
    }
