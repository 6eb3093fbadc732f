"""How many transactions a database file has taken. The count only grows, so it tells an older copy."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path


def writes_in(database: Path) -> int | None:
    """0 for a file that is missing or empty, and None for a damaged one."""
    if not database.exists():
        return 0
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(database)) as connection:
        (tables,) = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
        (writes,) = connection.execute("PRAGMA user_version").fetchone()
        return max(int(writes), 1) if tables else 0
    return None
