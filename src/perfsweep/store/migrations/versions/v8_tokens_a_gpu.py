"""torchtitan's series were called tokens_per_s, and are those of one GPU. They keep their ids and their values."""

import sqlalchemy as sa
from alembic import op

revision = "8"
down_revision = "7"

_TRIALS_OF_SERIES = """
    SELECT series.id, runs.sweep, trials.facts FROM series
    JOIN points ON points.series_id = series.id
    JOIN runs ON runs.id = points.run_id
    JOIN jobs ON jobs.run_id = runs.id
    JOIN blocks ON blocks.job_token = jobs.token AND blocks.case_label = series.case_label
    JOIN trials ON trials.block_token = blocks.token AND trials.variant = series.variant
    WHERE points.metric = 'tokens_per_s' AND NOT series.is_side_metric"""


def upgrade() -> None:
    connection, renamed = op.get_bind(), set()
    for series_id, sweep, facts in connection.execute(sa.text(_TRIALS_OF_SERIES).columns(sweep=sa.JSON, facts=sa.JSON)):
        measure = sweep.get("measure", {})
        if facts.get("format") == "torchtitan" and not (measure.get("pattern") or measure.get("file")):
            renamed.add(series_id)
    for table, column in (("series", "id"), ("points", "series_id")):
        rename = f"UPDATE {table} SET metric = 'tokens_per_s_per_gpu' WHERE metric = 'tokens_per_s' AND {column} = :id"
        for series_id in renamed:
            connection.execute(sa.text(rename), {"id": series_id})
