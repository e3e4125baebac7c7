"""A run's extensions and profiles, the jobs that are no part of a verdict, and the repeat that a block belongs to."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.add_column("runs", sa.Column("extensions", sa.JSON(), nullable=True))
    op.add_column("runs", sa.Column("profile_of", sa.Text(), nullable=True))
    op.add_column("runs", sa.Column("profile", sa.JSON(), nullable=True))
    op.create_index("ix_runs_profile_of", "runs", ["profile_of"])
    op.add_column("jobs", sa.Column("purpose", sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("repeat", sa.Integer(), nullable=True))
