"""A run's `news` is parted into the three things that it was, and what 0.1.0 left out is filled in."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "7"
down_revision = "6"

_JSON = ("sweep", "limits", "charges", "news", "extensions", "partition", "child_errors", "explained")
_PLAIN = ("id", "cluster_name", "version", "error", "parent_id", "profile_of")
_RUNS = sa.table(
    "runs", *(sa.column(name, sa.JSON) for name in _JSON), *map(sa.column, _PLAIN), sa.column("is_paused", sa.Boolean)
)


def upgrade() -> None:
    for name in ("partition", "child_errors", "explained"):
        op.add_column("runs", sa.Column(name, sa.JSON()))
    op.add_column("runs", sa.Column("is_paused", sa.Boolean()))
    connection = op.get_bind()
    parents = set(connection.scalars(sa.select(_RUNS.c.parent_id)))
    for run_id in connection.scalars(sa.select(_RUNS.c.id)).all():
        run = connection.execute(sa.select(_RUNS).where(_RUNS.c.id == run_id)).one()
        connection.execute(sa.update(_RUNS).where(_RUNS.c.id == run_id).values(_changes(run, run_id in parents)))
    with op.batch_alter_table("runs") as runs:
        runs.drop_column("limits")
        runs.drop_column("charges")
        for name in ("partition", "child_errors", "extensions", "is_paused", "version"):
            runs.alter_column(name, nullable=False)


def _changes(run: sa.Row[Any], is_parent: bool) -> dict[str, Any]:
    limits = dict(run.limits or {})
    # 0.1.0 did not ask for the nodes' sizes. Its jobs got no share of them, and a run's later jobs must be alike.
    node_sizes = limits.pop("node_sizes", None)
    changes = {
        "partition": {"limits": limits, "charges": run.charges or {}, "node_sizes": node_sizes},
        "extensions": run.extensions or [],
        "is_paused": (run.error or "").startswith("It is paused."),
        "child_errors": {},
    }
    if is_parent:
        changes |= {"child_errors": run.news or {}, "news": None}
    elif run.profile_of:
        changes |= {"explained": run.news, "news": None}
    if not run.version:
        # It stored the file's cluster even where the run was given another.
        changes |= {"version": "0.1.0", "sweep": run.sweep | {"cluster": run.cluster_name}}
    return changes
