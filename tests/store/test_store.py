import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text, update
from sqlalchemy.exc import DBAPIError
from stored import finished, keep, plan_of

from perfsweep.errors import InputError, LeaseError
from perfsweep.judge.of_run import results_of
from perfsweep.plan.extension import Extension, MoreBlocks
from perfsweep.plan.pins import Pins
from perfsweep.plan.plan import Plan
from perfsweep.plan.subject import Subject
from perfsweep.slurm.nodes import NodeSize
from perfsweep.slurm.partitions import Limits
from perfsweep.slurm.site import Partition
from perfsweep.store.database import open_store
from perfsweep.store.lease import Lease
from perfsweep.store.snapshot import new_run, stored_plan
from perfsweep.store.tables import Base, ChildError, Run, now
from perfsweep.sweep.cluster import Cluster
from perfsweep.sweep.model import Sweep

PLAN = Plan(
    Sweep(name="é'", workload={"script": "x"}, variants={"z": {"b": "1", "a": "2"}, "y": {}}),
    Cluster(host="login", workdir="/w"),
)


@pytest.fixture
def store():
    with open_store() as store, store.session() as session:
        session.add_all(new_run(name, PLAN) for name in ("night-1", "night-2", "a_b"))
        session.commit()
        yield store


def test_the_migrations_make_exactly_the_tables(store):
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_run_comes_back_as_it_went_in(store):
    run = store.get("night-1")
    assert (stored_plan(run).sweep, list(stored_plan(run).variants)) == (PLAN.sweep, ["z", "y"])
    assert timedelta(0) < now() - run.created_at < timedelta(minutes=5)


def test_a_job_that_ran_blocks_of_several_cases_gives_the_same_answer(store):
    def measure(case, variant, block):
        return (1 + len(case) + len(variant)) * (1 + block * len(variant) % 3 / 1_000)

    plan = plan_of(matrix={"size": ["s", "xl"]}, variants={"a": {"x": "1"}, "bb": {"x": "2"}})
    apart, together = (finished(plan, measure, run_id=name) for name in ("apart", "together"))
    together.jobs[0].blocks = together.blocks
    del together.jobs[1:]
    keep(apart, together)
    one, other = (results_of(store.get(name)) for name in ("apart", "together"))
    assert ([each.n for each in one.comparisons], len(other.jobs)) == ([3, 3], 1)
    assert one.comparisons == other.comparisons
    assert [(each.case, each.block, each.value, each.cluster_folder.split("/")[-2:]) for each in one.trials] == [
        (each.case, each.block, each.value, each.cluster_folder.split("/")[-2:]) for each in other.trials
    ]


def test_a_run_is_found_by_the_start_of_its_id_or_as_the_last(store):
    assert [store.find(name).id for name in ("a", "last", "night-1")] == ["a_b", "a_b", "night-1"]
    for name, words in (("night", "Several runs"), ("%", "no run"), ("night_", "no run")):
        with pytest.raises(InputError, match=words):
            store.find(name)


def test_a_store_from_a_later_version_is_refused(store):
    with store.engine.begin() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = 'v999'"))
    with pytest.raises(InputError, match="newer perfsweep"), open_store():
        pass


def test_of_those_that_ask_at_once_one_gets_the_lease(store):
    def take(_):
        try:
            return Lease(store, "night-1").__enter__()
        except LeaseError:
            return None

    with ThreadPoolExecutor(4) as pool:
        [lease] = filter(None, pool.map(take, range(4)))
    lease.__exit__()
    assert store.get("night-1").lease_holder is None


def test_whoever_lost_the_lease_writes_nothing(store):
    with Lease(store, "night-1") as lease, store.session() as session:
        session.get_one(Run, "night-1").notes = ["stale"]
        with store.engine.begin() as connection:
            connection.execute(update(Run).values(lease_epoch=Run.lease_epoch + 1, lease_holder="other 1 1"))
        with pytest.raises(LeaseError):
            lease.commit(session)
    assert (store.get("night-1").notes, store.get("night-1").lease_holder) == ([], "other 1 1")


def test_a_signal_that_interrupts_the_drivers_ping_is_not_taken_for_a_fault_of_the_store():
    def interrupted():
        with open_store():
            try:
                raise KeyboardInterrupt
            finally:
                hiding = Exception("can't change 'autocommit' now")
                hiding.__context__ = sys.exception()
                raise DBAPIError(None, None, hiding)

    with pytest.raises(KeyboardInterrupt):
        interrupted()


def test_typed_columns_come_back_as_they_went_in(store):
    values = {
        "pins": Pins({"main": "abc"}, prepared={"x=1": {"path": "caf\udce9"}}),
        "partition": Partition(Limits(60), node_sizes=[NodeSize(8, 64, None)]),
        "child_errors": {"r.eos": ChildError("No route to \udce9.", 3)},
        "extensions": [
            Extension(
                request="", cases={1: MoreBlocks(after=3, first_repeat=4, last_repeat=5, variants=[], newcomers=[])}
            )
        ],
        "profile": Subject("", [None, 2.5], [0, 0]),
    }
    with store.engine.begin() as connection:
        connection.execute(update(Run).filter_by(id="night-1").values(values))
    run = store.get("night-1")
    assert {name: getattr(run, name) for name in values} == values
