import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text

from evaluator.errors import InputError
from portal.opening import open_portal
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
        Database(portal.database.path)


def test_two_portals_cannot_share_a_data_folder(portal):
    with (
        pytest.raises(InputError, match="Another portal"),
        open_portal(portal.challenge, portal.database.path.parent),
    ):
        pass
