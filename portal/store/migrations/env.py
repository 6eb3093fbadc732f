"""Alembic's entry point. `Database` calls it inside its own transaction."""

from alembic import context

from portal.store.tables import Stored

context.configure(
    connection=context.config.attributes["connection"], target_metadata=Stored.metadata, render_as_batch=True
)
context.run_migrations()
