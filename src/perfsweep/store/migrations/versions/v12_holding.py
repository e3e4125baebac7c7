"""A job may keep its nodes for further blocks. No job so far does."""

import sqlalchemy as sa
from alembic import op

revision = "12"
down_revision = "11"


def upgrade() -> None:
    for name in ("jobid", "bisection_id"):
        op.add_column("runs", sa.Column(name, sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("fit", sa.Text(), nullable=True))
    for name in ("firm", "offered", "released", "handed_on", "inherited", "borrowed"):
        op.add_column("jobs", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("blocks", sa.Column("limit_s", sa.Integer(), nullable=True))
    op.add_column("blocks", sa.Column("avoid", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("blocks", sa.Column("place", sa.Integer(), nullable=True))
    op.add_column("blocks", sa.Column("fetched", sa.Boolean(), nullable=False, server_default=sa.false()))
