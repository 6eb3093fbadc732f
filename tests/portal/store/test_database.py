import shutil
from functools import partial
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from filelock import FileLock
from sqlalchemy import select, text

from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from portal.opening import open_beside_portal, open_portal
from portal.store.database import Database
from portal.store.tables import Stored, Team


def test_migrations_give_the_tables_that_the_code_declares(portal):
    with portal.database.reading() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Stored.metadata) == []


def test_a_transaction_that_raises_keeps_nothing(portal):
    with pytest.raises(ZeroDivisionError), portal.database.transaction() as session:
        session.add(Team(name="half"))
        session.flush()
        raise ZeroDivisionError
    with portal.database.reading() as session:
        assert session.scalars(select(Team)).all() == []


def test_a_newer_database_is_refused(portal):
    with portal.database.transaction() as session:
        session.execute(text("UPDATE alembic_version SET version_num = 'future'"))
    with pytest.raises(InputError, match="newer medvqa"):
        Database(portal.database.path).migrate()


def test_two_portals_cannot_share_a_data_folder(portal):
    with (
        pytest.raises(InputError, match="Another portal"),
        open_portal(portal.challenge, portal.database.path.parent),
    ):
        pass


def test_a_command_does_not_migrate_under_a_running_portal_of_an_earlier_version(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[2] / "data/format-1/challenge", tmp_path / "challenge")
    opening = partial(open_beside_portal, Challenge(folder), folder / "state")
    with (
        FileLock(folder / "state/portal.lock"),
        pytest.raises(InputError, match="another version"),
        opening(),
    ):
        pass
    assert not Database(folder / "state/portal.sqlite").is_migrated()
    with opening() as portal:
        assert portal.database.is_migrated()


def test_the_challenge_changes_only_once_the_change_is_committed(portal):
    before = portal.challenge
    with pytest.raises(ZeroDivisionError), portal.database.transaction():
        portal.change_challenge(before.with_config(before.config))
        raise ZeroDivisionError
    with portal.database.transaction():
        pass
    assert portal.challenge is before
