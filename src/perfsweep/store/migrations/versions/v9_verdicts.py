"""A run keeps the verdicts that it ended with. Those of earlier runs are in their results.json, until `clean`."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

from perfsweep import home

revision = "9"
down_revision = "8"

_KEPT = ("comparisons", "choices", "gains", "rankings", "noise", "references")
_ENDED_TRIALS = """SELECT COUNT(*) FROM trials JOIN blocks ON blocks.token = block_token
    JOIN jobs ON jobs.token = job_token WHERE run_id = :run AND status IN ('ok', 'failed')"""


def upgrade() -> None:
    op.add_column("runs", sa.Column("verdicts", sa.JSON(), nullable=True))
    runs = sa.table("runs", sa.column("id"), sa.column("finished_at"), sa.column("verdicts", sa.JSON()))
    for run_id in op.get_bind().scalars(sa.select(runs.c.id).where(runs.c.finished_at.is_not(None))).all():
        try:
            results = json.loads((home.run_folder(run_id) / "results.json").read_text(encoding="utf-8"))
        except (OSError, ValueError):
            continue
        if results["state"] not in ("running", "interrupted") and not results.get("runs"):
            verdicts = _verdicts(results) | {"trials": op.get_bind().scalar(sa.text(_ENDED_TRIALS), {"run": run_id})}
            op.get_bind().execute(runs.update().where(runs.c.id == run_id).values(verdicts=verdicts))


def _verdicts(results: dict[str, Any]) -> dict[str, Any]:
    """With the two fields that only the sentences of those releases held."""
    for choice in results.get("choices", ()):
        choice["is_baseline"] = choice["reason"].startswith("Keep ")
    for each in results["comparisons"]:
        starts = {"failed_trials": " failed in ", "unequal_steps": " measured only "}
        own = [
            code
            for code, words in starts.items()
            if any(w.startswith(each["variant"] + words) for w in each["warnings"])
        ]
        each["harms"] = [code for code in each.get("caveats", ()) if code in (*own, "loss_differs")]
    kept = {name: results[name] for name in _KEPT if name in results}
    # Those releases' averages could hide that a setting helps here and hurts there, so they are worked out anew.
    return kept if results.get("axes") else kept | {"axes": []}
