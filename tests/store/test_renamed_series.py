"""The series of torchtitan's tokens a second go on under their new name."""

from alembic.migration import MigrationContext
from alembic.operations import Operations
from answers import megatron, titan
from sqlalchemy import select, update
from stored import from_logs, keep, plan_of

from perfsweep.history import expectations
from perfsweep.history.points import record
from perfsweep.store.database import open_store
from perfsweep.store.migrations.versions import v8_tokens_a_gpu
from perfsweep.store.tables import Point, Series


def test_only_torchtitans_series_are_renamed(tmp_path):
    nights = {
        "titan": ({}, titan(9_000)),
        "megatron": ({"metric": "tokens_per_s"}, megatron(1_000)),
        "own": ({"metric": "tokens_per_s", "pattern": r"tps: (\S+)", "better": "higher"}, titan(9_000)),
    }
    with open_store() as store:
        for name, (measure, text) in nights.items():
            plan = plan_of(name=name, measure=measure)
            run = from_logs(plan, lambda *_, text=text: text, tmp_path, run_id=name)
            run.recorded, run.history = True, expectations.recall(store, plan, run)
            record(store, plan, run)
            keep(run)
        with store.session() as session:
            for table in (Series, Point):
                session.execute(update(table).values(metric="tokens_per_s"))
            with Operations.context(MigrationContext.configure(session.connection())):
                v8_tokens_a_gpu.upgrade()
            found = session.execute(select(Series.sweep, Series.metric, Point.metric).join(Point))
            assert {sweep: {*metrics} for sweep, *metrics in found} == {
                "titan": {"tokens_per_s_per_gpu"},
                "megatron": {"tokens_per_s"},
                "own": {"tokens_per_s"},
            }
