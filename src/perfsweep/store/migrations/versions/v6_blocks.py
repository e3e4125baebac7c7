"""What a job runs moves from its row to a block's, so that a job can run several. Each job so far had one."""

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"

_MOVED = "case_number, case_label, attempt, retries, paired, reopened, retry_failed"
_OF_A_TRIAL = "position, variant, folder, limit_s, status, failure, value, detail, evidence, warnings, facts"


def upgrade() -> None:
    op.create_table(
        "blocks",
        sa.Column("token", sa.Text(), primary_key=True),
        sa.Column("job_token", sa.Text(), sa.ForeignKey("jobs.token"), nullable=False),
        sa.Column("folder", sa.Text(), nullable=False),
        sa.Column("case_number", sa.Integer(), nullable=False),
        sa.Column("case_label", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("repeat", sa.Integer(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=True),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("retries", sa.Integer(), nullable=False),
        sa.Column("paired", sa.Boolean(), nullable=False),
        sa.Column("reopened", sa.Boolean(), nullable=False),
        sa.Column("retry_failed", sa.Boolean(), nullable=False),
    )
    op.create_index("ix_blocks_job_token", "blocks", ["job_token"])
    op.execute(
        f"""INSERT INTO blocks (token, job_token, folder, number, repeat, purpose, {_MOVED})
        SELECT token, token, folder, block, COALESCE(repeat, block),
            CASE WHEN confirms THEN 'confirming' ELSE purpose END, {_MOVED}
        FROM jobs"""
    )

    # SQLite cannot change a foreign key, so the table is made anew.
    op.rename_table("trials", "old_trials")
    op.create_table(
        "trials",
        sa.Column("block_token", sa.Text(), sa.ForeignKey("blocks.token"), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("variant", sa.Text(), nullable=False),
        sa.Column("folder", sa.Text(), nullable=False),
        sa.Column("limit_s", sa.Integer(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("failure", sa.Text(), nullable=True),
        sa.Column("value", sa.Double(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.Column("evidence", sa.JSON(), nullable=False),
        sa.Column("warnings", sa.JSON(), nullable=False),
        sa.Column("facts", sa.JSON(), nullable=False),
    )
    op.execute(f"INSERT INTO trials (block_token, {_OF_A_TRIAL}) SELECT job_token, {_OF_A_TRIAL} FROM old_trials")
    op.drop_table("old_trials")

    with op.batch_alter_table("jobs") as jobs:
        for name in ("block", "repeat", "purpose", "confirms", *_MOVED.split(", ")):
            jobs.drop_column(name)
