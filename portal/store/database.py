"""SQLite with one writer. Every write goes through `transaction()`."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, create_engine, event, text
from sqlalchemy.exc import DatabaseError
from sqlalchemy.orm import Session

from evaluator.errors import InputError

_ROWS_WRITTEN = text("SELECT total_changes()")


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.engine = create_engine(URL.create("sqlite", database=str(path)), pool_size=8, max_overflow=-1)
        event.listen(self.engine, "connect", _configure)
        # Writers wait here in turn; SQLite's own waiting sleeps, and is not fair.
        self._writer = threading.Lock()
        # The transactions that have written something.
        self.changes = 0
        try:
            self._migrate()
        except CommandError:
            raise InputError(f"{path} was written by a newer medvqa. Upgrade this installation.") from None
        except DatabaseError as error:
            raise InputError(f"{path} cannot be opened: {error.orig}.") from None

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        with self._writer, Session(self.engine, expire_on_commit=False) as session:
            session.execute(text("BEGIN IMMEDIATE"))
            before = session.scalar(_ROWS_WRITTEN)
            yield session
            session.flush()
            has_written = session.scalar(_ROWS_WRITTEN) != before
            session.commit()
            self.changes += has_written

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """One consistent view. Nothing done in it is kept."""
        with Session(self.engine, autoflush=False) as session:
            session.execute(text("BEGIN"))
            yield session

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "portal.store:migrations")
        with self.transaction() as session:
            config.attributes["connection"] = session.connection()
            command.upgrade(config, "head")


def _configure(connection: sqlite3.Connection, _: object) -> None:
    # The driver would begin late and never before a schema change, so transactions are begun above.
    connection.isolation_level = None
    for pragma in ("busy_timeout = 30000", "journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")
