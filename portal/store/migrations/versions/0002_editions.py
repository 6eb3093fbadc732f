"""Scores belong to an edition of a test set, edits have tables, reviews have scales, and sessions can end.

What needs the challenge's own files is left to `portal.format_1`.
"""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("runs", sa.Column("purpose", sa.String(), nullable=False, server_default="both"))
    op.create_index("ix_runs_purpose", "runs", ["purpose"])
    op.add_column("submissions", sa.Column("is_kept", sa.Boolean(), nullable=False, server_default="1"))
    op.add_column("releases", sa.Column("details", sa.JSON(), nullable=False, server_default="{}"))
    op.drop_table("rescores")
    _move_scores()
    _move_edits()
    _name_scales()
    op.create_table(
        "ended_sessions",
        *_columns(sa.String(), "id"),
        *_columns(sa.DateTime(), "expires_at"),
        sa.PrimaryKeyConstraint("id", name="pk_ended_sessions"),
    )


def _columns(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _insert(table: sa.Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        op.bulk_insert(table, rows)


def _move_scores() -> None:
    query = "SELECT task, split, references_checksum, run_id, metric, value, by_group FROM scores"
    old = (
        op.get_bind()
        .exec_driver_sql(f"{query} JOIN submissions ON id = submission_id ORDER BY scores.rowid")
        .all()
    )
    op.drop_table("scores")
    editions = op.create_table(
        "editions",
        *_columns(sa.Integer(), "id", "task", "size"),
        *_columns(
            sa.String(), "split", "phase", "state", "fingerprint", "tag", "rank_by", "encoder", "case_noun"
        ),
        *_columns(sa.JSON(), "metrics"),
        sa.PrimaryKeyConstraint("id", name="pk_editions"),
        sqlite_autoincrement=True,
    )
    scores = op.create_table(
        "scores",
        *_columns(sa.Integer(), "edition_id", "run_id"),
        *_columns(sa.JSON(), "by_metric", "by_group"),
        sa.Column("reliance", sa.JSON()),
        *_columns(sa.String(), "problem"),
        sa.ForeignKeyConstraint(["edition_id"], ["editions.id"], name="fk_scores_edition_id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_scores_run_id"),
        sa.PrimaryKeyConstraint("edition_id", "run_id", name="pk_scores"),
    )
    op.create_index("ix_scores_run_id", "scores", ["run_id"])
    unknown = dict.fromkeys(("phase", "rank_by", "encoder", "case_noun"), "") | {"metrics": {}, "size": 0}
    found: dict[tuple[int, str, str], dict[str, Any]] = {}
    rows: dict[tuple[int, int], dict[str, Any]] = {}
    for task, split, checksum, run, metric, value, by_group in old:
        facts = {"task": task, "split": split, "state": "past", "fingerprint": checksum, "tag": checksum[:16]}
        edition = found.setdefault((task, split, checksum), {"id": len(found) + 1, **facts, **unknown})["id"]
        empty = {"edition_id": edition, "run_id": run, "by_metric": {}, "by_group": {}, "problem": ""}
        row = rows.setdefault((edition, run), empty)
        row["by_metric"][metric], row["by_group"][metric] = value, json.loads(by_group)
    _insert(editions, list(found.values()))
    _insert(scores, list(rows.values()))


def _move_edits() -> None:
    edits = {
        key: json.loads(value) for key, value in op.get_bind().exec_driver_sql("SELECT key, value FROM edits")
    }
    op.drop_table("edits")
    state = op.create_table(
        "portal_state",
        *_columns(sa.Integer(), "id", "format"),
        *_columns(sa.String(), "announcement"),
        *_columns(sa.Boolean(), "is_paused"),
        sa.PrimaryKeyConstraint("id", name="pk_portal_state"),
    )
    rules = op.create_table(
        "rule_edits",
        *_columns(sa.String(), "part"),
        *_columns(sa.JSON(), "value"),
        sa.PrimaryKeyConstraint("part", name="pk_rule_edits"),
    )
    reported = op.create_table(
        "reported_results",
        *_columns(sa.Integer(), "id", "task"),
        *_columns(sa.String(), "team", "label", "method"),
        *_columns(sa.JSON(), "scores", "by_group"),
        sa.PrimaryKeyConstraint("id", name="pk_reported_results"),
    )
    corrections = op.create_table(
        "corrections",
        *_columns(sa.Integer(), "id", "task"),
        *_columns(sa.Boolean(), "is_applied"),
        *_columns(sa.String(), "key", "picture", "asked"),
        *_columns(sa.JSON(), "was", "references"),
        sa.PrimaryKeyConstraint("id", name="pk_corrections"),
    )
    notices = {"announcement": edits.get("announcement", ""), "is_paused": edits.get("paused", False)}
    _insert(state, [{"id": 1, "format": 1, **notices}])
    _insert(rules, [{"part": part, "value": value} for part, value in edits.get("rules", {}).items()])
    # Sorted, so that a proposed correction comes after the applied one that it replaces.
    for name, value in sorted(edits.items()):
        what, _, task = name.partition("/")
        if what == "reported":
            _insert(reported, [{"task": int(task), **row} for row in value])
        elif what in ("corrections", "rescoring"):
            applied = edits.get(f"corrections/{task}", {}) if what == "rescoring" else {}
            facts = {"task": int(task), "is_applied": what == "corrections", "picture": "", "asked": ""}
            own = [(key, pair) for key, pair in value.items() if pair != applied.get(key)]
            _insert(
                corrections, [{"key": key, "was": was, "references": now, **facts} for key, (was, now) in own]
            )


def _name_scales() -> None:
    scales = ("realism", "utility", "judged_real")
    op.add_column(
        "reviews", sa.Column("scales", sa.JSON(), nullable=False, server_default=json.dumps(scales))
    )
    for table, column in (("review_images", "texts"), ("ratings", "given")):
        op.add_column(table, sa.Column(column, sa.JSON(), nullable=False, server_default="{}"))
    op.execute(
        "UPDATE ratings SET given = json_object('realism', realism, 'utility', utility, "
        "'judged_real', json(CASE WHEN judged_real THEN 'true' ELSE 'false' END))"
    )
    with op.batch_alter_table("ratings") as ratings:
        for column in scales:
            ratings.drop_column(column)
