"""The store's Alembic environment."""
