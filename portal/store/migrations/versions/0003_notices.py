"""Notices and their destinations, announcements, signed texts, teams' papers, and scores' intervals."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("teams", sa.Column("prefers_later_phase", sa.Boolean(), nullable=False, server_default="0"))
    op.add_column("teams", sa.Column("paper", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("users", sa.Column("last_notice_seen", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("scores", sa.Column("intervals", sa.JSON(), nullable=True))
    _table("agreements", ["version"], version=sa.String(), text=sa.String())
    _table("announcements", ["id"], id=sa.Integer(), at=sa.DateTime(), text=sa.String())
    _table(
        "notices",
        ["id"],
        id=sa.Integer(),
        event=sa.String(),
        user_id="users",
        at=sa.DateTime(),
        text=sa.String(),
    )
    for column in ("event", "user_id", "at"):
        op.create_index(f"ix_notices_{column}", "notices", [column])
    texts = dict.fromkeys(("kind", "address", "problem"), sa.String())
    _table("destinations", ["id"], id=sa.Integer(), user_id="users", **texts)
    _table(
        "deliveries",
        ["notice_id", "destination_id"],
        notice_id="notices",
        destination_id="destinations",
        tries=sa.Integer(),
        not_before=sa.DateTime(),
    )


def _table(name: str, keys: list[str], /, **kinds: Any) -> None:
    """A text in place of a column's type names the table that it refers to."""
    columns = [
        sa.Column(
            column,
            sa.Integer(),
            sa.ForeignKey(f"{kind}.id", name=f"fk_{name}_{column}"),
            nullable=column not in keys,
        )
        if isinstance(kind, str)
        else sa.Column(column, kind, nullable=False)
        for column, kind in kinds.items()
    ]
    is_deleted_from = name in ("announcements", "destinations")
    op.create_table(
        name,
        *columns,
        sa.PrimaryKeyConstraint(*keys, name=f"pk_{name}"),
        sqlite_autoincrement=is_deleted_from,
    )
