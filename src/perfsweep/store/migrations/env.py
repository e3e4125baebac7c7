"""Run by Alembic, on the connection that the store hands it."""

from alembic import context

from perfsweep.store.tables import Base

context.configure(
    connection=context.config.attributes["connection"], target_metadata=Base.metadata, render_as_batch=True
)
with context.begin_transaction():
    context.run_migrations()
