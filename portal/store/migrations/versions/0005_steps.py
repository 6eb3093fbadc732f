"""Runs become lists of steps. A run in flight keeps its turn, its lease and its tries."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"
_MOVED_TO_STEPS = ("attempt", "lease_token", "lease_ends_at", "not_before", "retries")
_OF_THE_OPEN_STEP = ("stage", "not_before", "retries", "reason", "fault", "detail", "hidden_detail")
_BLANK_STEP = {
    **dict.fromkeys(
        ["inputs_checksum", "runner", "lease_token", "lease_ends_at", "not_before", "reason", "fault"]
    ),
    "retries": "{}",
    "record": "{}",
    "detail": "",
    "hidden_detail": "",
}


def upgrade() -> None:
    connection = op.get_bind()
    query = (
        "SELECT runs.*, source FROM runs JOIN submissions ON submissions.id = submission_id ORDER BY runs.id"
    )
    runs = connection.execute(sa.text(query)).mappings().all()
    _rebuild_runs_and_scores()
    _create_steps()
    columns = ["run_id", "kind", "state", "stage", *_BLANK_STEP]
    insert = f"INSERT INTO steps ({', '.join(columns)}) VALUES ({', '.join(f':{name}' for name in columns)})"
    for run in runs:
        connection.execute(sa.text(insert), _steps_of(dict(run)))
    op.execute("UPDATE portal_state SET format = 4 WHERE format = 3")


def _steps_of(run: dict[str, Any]) -> list[dict[str, Any]]:
    def step(kind: str, state: str, **facts: Any) -> dict[str, Any]:
        stage = {"answer": "run", "score": "score"}.get(kind, "check")
        return {**_BLANK_STEP, "run_id": run["id"], "kind": kind, "state": state, "stage": stage, **facts}

    is_held = str(run["not_before"]).startswith("9999")
    state = {"running": "running", "scored": "done", "failed": "failed"}.get(run["state"], "waiting")
    facts = {name: run[name] for name in _OF_THE_OPEN_STEP}
    if is_held:
        state, facts["not_before"] = "held", None
    prepared = {"runner": run["runner"], "record": run["record"]}
    if run["state"] == "checking":
        return [step("check", state, **facts), step("prepare", "planned"), step("score", "planned")]
    if run["state"] in ("scoring", "scored") or run["stage"] == "score" or run["source"] != "repo":
        return [step("prepare", "done", **prepared), step("score", state, **facts)]
    steps = [step("prepare", state, **facts, **prepared), step("score", "planned")]
    if state == "running":
        # Its runner answers all rows as one shard.
        steps[0].update(lease_token=run["lease_token"], lease_ends_at=run["lease_ends_at"])
        steps.insert(1, step("answer", "planned", inputs_checksum=run["inputs_checksum"]))
    return steps


def _rebuild_runs_and_scores() -> None:
    """SQLite drops a table to alter it, which it refuses while scores refer to its rows."""
    op.execute("CREATE TEMPORARY TABLE kept_scores AS SELECT * FROM scores")
    op.execute("DELETE FROM scores")
    with op.batch_alter_table("runs", table_kwargs={"sqlite_autoincrement": True}) as runs:
        for column in _MOVED_TO_STEPS:
            runs.drop_column(column)
        runs.add_column(sa.Column("percent_answered", sa.Integer(), nullable=True))
    with op.batch_alter_table("scores") as scores:
        scores.alter_column("reliance", existing_type=sa.JSON(), nullable=False)
    # Format 1 measured no image reliance. Its scores get one when they are next scored again.
    op.execute("UPDATE kept_scores SET reliance = '{}' WHERE reliance IS NULL")
    names = ", ".join(column["name"] for column in sa.inspect(op.get_bind()).get_columns("scores"))
    op.execute(f"INSERT INTO scores ({names}) SELECT {names} FROM kept_scores")
    op.execute("DROP TABLE kept_scores")


def _create_steps() -> None:
    op.create_table(
        "steps",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("stage", sa.String(), nullable=False),
        sa.Column("shard", sa.Integer(), nullable=False, server_default="0"),
        sa.Column("inputs_checksum", sa.String(), nullable=True),
        sa.Column("edition_id", sa.Integer(), nullable=True),
        sa.Column("runner", sa.String(), nullable=True),
        sa.Column("lease_token", sa.String(), nullable=True),
        sa.Column("lease_ends_at", sa.DateTime(), nullable=True),
        sa.Column("only_runner", sa.String(), nullable=True),
        sa.Column("not_before", sa.DateTime(), nullable=True),
        sa.Column("retries", sa.JSON(), nullable=False),
        sa.Column("reason", sa.String(), nullable=True),
        sa.Column("fault", sa.String(), nullable=True),
        sa.Column("detail", sa.String(), nullable=False),
        sa.Column("hidden_detail", sa.String(), nullable=False),
        sa.Column("record", sa.JSON(), nullable=False),
        sa.Column("script_seconds", sa.Double(), nullable=False, server_default="0"),
        sa.Column("output_bytes", sa.Integer(), nullable=False, server_default="0"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_steps_run_id"),
        sa.ForeignKeyConstraint(
            ["edition_id"], ["editions.id"], name="fk_steps_edition_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_steps"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_steps_run_id", "steps", ["run_id"])
    op.create_index("ix_steps_state", "steps", ["state"])
