"""The morning knows of sweeps that could not start, and of those that are retired."""

import sqlalchemy as sa
from alembic import op

revision = "13"
down_revision = "12"


def upgrade() -> None:
    op.create_table(
        "night_sources",
        sa.Column("source", sa.Text(), primary_key=True),
        sa.Column("sweep", sa.Text(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("since", sa.DateTime(timezone=True), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "retirements",
        sa.Column("sweep", sa.Text(), primary_key=True),
        sa.Column("cluster", sa.Text(), primary_key=True),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
    )
