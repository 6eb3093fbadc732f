"""SQLite with one writer. Every write goes through `transaction()`."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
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
        self._after_commit: list[Callable[[], object]] = []

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        with self._writer, Session(self.engine, expire_on_commit=False) as session:
            self._after_commit = []
            session.execute(text("BEGIN IMMEDIATE"))
            before = session.scalar(_ROWS_WRITTEN)
            yield session
            session.flush()
            if has_written := session.scalar(_ROWS_WRITTEN) != before:
                # By this count a backup tells an older database from a newer one.
                writes = session.execute(text("PRAGMA user_version")).scalar_one()
                session.execute(text(f"PRAGMA user_version = {writes + 1}"))
            session.commit()
            self.changes += has_written
            for callback in self._after_commit:
                callback()

    def count_change(self) -> None:
        """For a change of files alone, which is also worth a copy."""
        with self._writer:
            self.changes += 1

    def after_commit(self, callback: Callable[[], object]) -> None:
        """From inside a transaction. It is called before the next writer begins, so it must not write."""
        self._after_commit.append(callback)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """One consistent view. Nothing done in it is kept."""
        with Session(self.engine, autoflush=False) as session:
            session.execute(text("BEGIN"))
            yield session

    def is_migrated(self) -> bool:
        with self._failures(), self.reading() as session:
            current = MigrationContext.configure(session.connection()).get_current_revision()
        return current == ScriptDirectory.from_config(_migrations()).get_current_head()

    def migrate(self) -> None:
        """Only for whoever holds the data folder's lock: an earlier version may be using the tables."""
        with self._failures(), self.transaction() as session:
            config = _migrations()
            config.attributes["connection"] = session.connection()
            command.upgrade(config, "head")

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except CommandError:
            raise InputError(
                f"{self.path} was written by a newer medvqa. Upgrade this installation."
            ) from None
        except DatabaseError as error:
            raise InputError(f"{self.path} cannot be opened: {error.orig}.") from None


def _migrations() -> Config:
    config = Config()
    config.set_main_option("script_location", "portal.store:migrations")
    return config


def _configure(connection: sqlite3.Connection, _: object) -> None:
    # The driver would begin late and never before a schema change, so transactions are begun above.
    connection.isolation_level = None
    for pragma in ("busy_timeout = 30000", "journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")
