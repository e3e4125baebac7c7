"""A night's budget, and the night that a run belongs to."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.create_table(
        "nights",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("budget_gpu_hours", sa.Double(), nullable=False),
    )
    op.add_column("runs", sa.Column("night_id", sa.Text(), nullable=True))
    op.create_index("ix_runs_night_id", "runs", ["night_id"])
