"""A run's extensions, the jobs that are no part of a verdict, and the repeat that a block belongs to."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.add_column("runs", sa.Column("extensions", sa.JSON(), nullable=True))
    op.add_column("jobs", sa.Column("purpose", sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("repeat", sa.Integer(), nullable=True))
