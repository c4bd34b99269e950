"""The Alembic environment, with one revision for each format of the store."""
