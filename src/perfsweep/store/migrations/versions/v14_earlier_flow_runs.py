"""A run remembers every flow run that has driven it."""

import sqlalchemy as sa
from alembic import op

revision = "14"
down_revision = "13"


def upgrade() -> None:
    op.add_column("runs", sa.Column("earlier_flow_runs", sa.JSON(), nullable=False, server_default="[]"))
