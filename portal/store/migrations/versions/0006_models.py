"""Models and endpoints as entrants, submissions that are carried over, and papers' rows that can rank."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.execute("UPDATE portal_state SET format = 5 WHERE format = 4")
    op.add_column("submissions", sa.Column("model", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("submissions", sa.Column("settings", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("submissions", sa.Column("carried_from", sa.Integer()))
    op.add_column("reported_results", sa.Column("model", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("reported_results", sa.Column("test_set", sa.String(), nullable=False, server_default=""))
    op.create_table(
        "paid_completions",
        sa.Column("submission_id", sa.Integer(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("completion", sa.JSON(), nullable=False),
        sa.Column("usd", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["submission_id"], ["submissions.id"], name="fk_paid_completions_submission_id"
        ),
        sa.PrimaryKeyConstraint("submission_id", "key", name="pk_paid_completions"),
    )
