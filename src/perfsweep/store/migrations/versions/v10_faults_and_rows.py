"""What is wrong with a night besides its speed, the series of a table's rows, and an end to 0.1.0's special cases."""

import math
import statistics
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "10"
down_revision = "9"


def _table(name: str, *columns: str, json: tuple[str, ...] = ()) -> sa.TableClause:
    return sa.table(name, *map(sa.column, columns), *(sa.column(each, sa.JSON) for each in json))


_RUNS = _table("runs", "id", "version", "cluster_name", "recorded", json=("sweep", "history", "news"))
_JOBS = _table("jobs", "token", "run_id", "gpus")
_BLOCKS = _table("blocks", "token", "job_token", "case_label", "folder")
_TRIALS = _table("trials", "block_token", "position", "variant", "folder", json=("facts",))
_SERIES = _table("series", "id", "case_label", "variant", json=("params",))
_POINTS = _table("points", "series_id", "run_id", "recorded", json=("facts",))
_REGRESSIONS = _table("regressions", "series_id", "run_id", "before", "after", "closed_as", json=("departure",))


def upgrade() -> None:
    op.add_column("series", sa.Column("row_of", sa.Text(), nullable=True))
    op.add_column("series", sa.Column("row", sa.Text(), nullable=True))
    op.add_column("points", sa.Column("factor", sa.Double(), nullable=False, server_default="1"))
    op.add_column("points", sa.Column("stalls", sa.Double(), nullable=True))
    op.add_column("points", sa.Column("is_faulty", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("regressions", sa.Column("caveats", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("regressions", sa.Column("departure", sa.JSON(), nullable=False, server_default="{}"))
    connection = op.get_bind()
    for run in connection.execute(sa.select(_RUNS)).all():
        if run.version == "0.1.0":
            _complete_trials(connection, run)
        _restate_points(connection, run)
        _restate_night(connection, run)
    _restate_regressions(connection)


def _trials(connection: sa.Connection, run: sa.Row[Any]) -> list[sa.Row[Any]]:
    query = (
        sa.select(_TRIALS, _BLOCKS.c.case_label, _BLOCKS.c.folder.label("block_folder"), _JOBS.c.gpus)
        .join(_BLOCKS, _BLOCKS.c.token == _TRIALS.c.block_token)
        .join(_JOBS, _JOBS.c.token == _BLOCKS.c.job_token)
    )
    return [*connection.execute(query.where(_JOBS.c.run_id == run.id))]


def _complete_trials(connection: sa.Connection, run: sa.Row[Any]) -> None:
    """0.1.0 kept neither a trial's mean step, nor its number of steps, nor its tokens a GPU."""
    of_series = sa.select(_SERIES).join(_POINTS, _POINTS.c.series_id == _SERIES.c.id).where(_POINTS.c.run_id == run.id)
    params = {(each.case_label, each.variant): each.params for each in connection.execute(of_series)}
    for trial in _trials(connection, run):
        facts = dict(trial.facts)
        if (metrics := facts.get("metrics")) and not metrics.get("tokens_per_s_per_gpu"):
            gpus = int(params.get((trial.case_label, trial.variant), {}).get("gpus") or trial.gpus)
            of_one = _of_one_gpu(metrics.get("tokens_per_s"), 1 if facts.get("format") == "torchtitan" else gpus)
            facts["metrics"] = metrics | {"tokens_per_s_per_gpu": of_one}
        if facts.get("window") and "steps" not in facts:
            first, last = facts["window"]
            facts |= {"steps": last - first + 1, "mean": _mean(facts, run.sweep.get("measure") or {})}
        is_it = _TRIALS.c.block_token == trial.block_token, _TRIALS.c.position == trial.position
        connection.execute(sa.update(_TRIALS).where(*is_it).values(facts=facts))


def _of_one_gpu(tokens_per_s: float | None, gpus: int) -> float | None:
    return tokens_per_s / gpus if tokens_per_s and gpus else None


def _mean(facts: dict[str, Any], measure: dict[str, Any]) -> float | None:
    first, last = facts["window"]
    values = [value for step, value in facts["curve"] if first <= step <= last]
    # A curve of over 100 points may have been thinned, and then holds every stall or none.
    if not values or len(facts["curve"]) > 100 or not all(0 < each < math.inf for each in values):
        return None
    if measure.get("pattern"):
        is_a_rate = measure.get("better") == "higher"
    elif measure.get("metric"):
        is_a_rate = measure["metric"] not in ("step_time", "peak_memory_gb")
    else:
        is_a_rate = facts.get("format") in ("torchtitan", "nccl-tests")
    return statistics.harmonic_mean(values) if is_a_rate else statistics.fmean(values)


def _restate_points(connection: sa.Connection, run: sa.Row[Any]) -> None:
    """Each names the release that measured it, and the work of its first trial."""
    points = connection.execute(sa.select(_POINTS).where(_POINTS.c.run_id == run.id)).all()
    trials = _trials(connection, run) if points and run.recorded else []
    figures = {f"jobs/{each.block_folder}/{each.folder}": each.facts.get("metrics", {}) for each in trials}
    changes = []
    for point in points:
        facts = {name: each for name, each in point.facts.items() if name in ("build", "around", "nodes", "folder")}
        sizes = figures.get(facts.get("folder", ""), {})
        facts["work"] = {name: f"{sizes[name]:.12g}" for name in ("global_batch_size", "seq_length") if sizes.get(name)}
        changes.append({"key": point.series_id, "anew": facts | {"release": run.version}})
    if changes:
        is_it = _POINTS.c.series_id == sa.bindparam("key"), _POINTS.c.run_id == run.id
        connection.execute(sa.update(_POINTS).where(*is_it).values(facts=sa.bindparam("anew")), changes)


def _restate_night(connection: sa.Connection, run: sa.Row[Any]) -> None:
    changes = {}
    if run.history and "series" in run.history:
        # A run that is opened recalls them again.
        changes["history"] = {name: each for name, each in run.history.items() if name != "series"}
    if run.news and "series" in run.news:
        changes["news"] = run.news | {"series": [_restated(each, run.cluster_name) for each in run.news["series"]]}
    if changes:
        connection.execute(sa.update(_RUNS).where(_RUNS.c.id == run.id).values(changes))


def _restated(series: dict[str, Any], cluster: str) -> dict[str, Any]:
    series = series | {"cluster": cluster}
    if series["status"] == "upgraded":
        series["status"] = "new"
    if series.get("open_pct") is not None:
        series["still_open"] = {"change_pct": series["open_pct"], "cause": series.get("open_cause")}
    return series


def _restate_regressions(connection: sa.Connection) -> None:
    for each in connection.execute(sa.select(_REGRESSIONS)).all():
        departure = {"value": each.after, "level": each.before, "change_pct": 100 * (each.after / each.before - 1)}
        closed_as = "accepted" if each.closed_as == "upgraded" else each.closed_as
        is_it = _REGRESSIONS.c.series_id == each.series_id, _REGRESSIONS.c.run_id == each.run_id
        connection.execute(sa.update(_REGRESSIONS).where(*is_it).values(departure=departure, closed_as=closed_as))
