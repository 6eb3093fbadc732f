"""Machines' costs, the order of final choices, blank answers, groups' sizes and confirmed addresses."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("submissions", sa.Column("choice_number", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("scores", sa.Column("blanks", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("editions", sa.Column("group_sizes", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("rule_edits", sa.Column("tag", sa.String(), nullable=False, server_default="upgrade"))
    op.add_column("destinations", sa.Column("code", sa.String(), nullable=False, server_default=""))
    _ask_for_confirmations()
    _open_account()
    # Format 2 took a fault of the scorer for the run's own. Without the row, the run is scored again.
    op.execute("DELETE FROM scores WHERE problem NOT IN ('', 'It was not asked these rows.')")


def _ask_for_confirmations() -> None:
    connection = op.get_bind()
    for number in connection.scalars(sa.text("SELECT id FROM destinations WHERE kind = 'mail'")).all():
        values = {"id": number, "code": f"{secrets.randbelow(10**8):08}"}
        connection.execute(sa.text("UPDATE destinations SET code = :code WHERE id = :id"), values)
        connection.execute(sa.text("DELETE FROM deliveries WHERE destination_id = :id"), values)


def _open_account() -> None:
    op.create_table(
        "machine_costs",
        sa.Column("machine", sa.String(), nullable=False),
        sa.Column("usd", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("machine", name="pk_machine_costs"),
    )
    op.execute(
        "INSERT INTO machine_costs SELECT 'of run ' || id, json_extract(record, '$.cost_usd') FROM runs "
        "WHERE json_extract(record, '$.cost_usd') > 0"
    )
