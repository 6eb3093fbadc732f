"""How much a database file holds, in counts that only ever grow."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, Self


class Extent(NamedTuple):
    writes: int = 0
    # A database of format 1 has no count of its writes.
    submissions: int = 0
    users: int = 0
    audit_log: int = 0

    @classmethod
    def of(cls, database: Path) -> Self | None:
        """None if the file is missing or damaged. SQLite takes an empty one for sound."""
        if not database.exists():
            return None
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(database)) as connection:
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            counts = {
                table: connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
                for table in tables.intersection(cls._fields)
            }
            return cls(connection.execute("PRAGMA user_version").fetchone()[0], **counts)
        return None

    @property
    def is_empty(self) -> bool:
        return not any(self)

    def covers(self, other: Self) -> bool:
        return all(ours >= theirs for ours, theirs in zip(self, other, strict=True))
