"""Runs that belong together share one cap, and are cleaned together."""

from datetime import timedelta

import pytest
from stored import finished, keep, plan_of

from perfsweep.admin.cleaning import old_runs
from perfsweep.engine.allowances import claim, open_night
from perfsweep.plan.several import Plans
from perfsweep.store.database import open_store
from perfsweep.store.lease import Lease
from perfsweep.store.snapshot import new_parent
from perfsweep.store.tables import Bisection, now
from perfsweep.strategies.budget import NOTHING_LEFT


def having_spent(run_id, gpu_hours, allowance):
    run = finished(plan_of(), lambda *_: 1.0, run_id=run_id, blocks=1)
    [job] = run.jobs
    job.elapsed_s = round(gpu_hours * 3_600 / job.gpus)
    run.allowance, run.night_id = allowance, "night"
    return run


def taken_up(store, run_id, asked, started_by):
    claim(store, store.find(run_id), asked, started_by)
    return store.find(run_id).allowance


@pytest.mark.parametrize(("asked", "started_by"), [(0.6, "night"), (None, None)], ids=["Retry", "--run-id"])
@pytest.mark.parametrize(("of_the_other", "expected"), [(0.4, 0.2), (0.7, NOTHING_LEFT)])
def test_a_sweep_that_is_resumed_gets_only_what_its_night_has_left(asked, started_by, of_the_other, expected):
    keep(having_spent("failed", 0.1, 0.6), having_spent("later", of_the_other, 0.5))
    with open_store() as store:
        open_night(store, "night", 0.6)
        assert taken_up(store, "failed", asked, started_by) == pytest.approx(expected)


def test_a_sweep_that_is_still_running_keeps_its_whole_part():
    keep(having_spent("failed", 0.1, 0.6), having_spent("later", 0.1, 0.45))
    with open_store() as store, Lease(store, "later"):
        open_night(store, "night", 0.6)
        assert taken_up(store, "failed", 0.6, "night") == pytest.approx(0.15)


@pytest.mark.parametrize(("cap", "expected"), [(0.6, 0.2), (0.3, NOTHING_LEFT), (5, 4.6), (None, None)])
def test_an_old_step_that_is_retried_gets_only_what_its_bisection_has_left(cap, expected):
    steps = [having_spent("hunt.1", 0.1, 0.25), having_spent("hunt.2", 0.4, None)]
    for each in steps:
        each.night_id = None
    row = Bisection(id="hunt", search={}, values=[], subjects={}, tried=["x", "y"], unbuilt={}, budget_gpu_hours=cap)
    keep(*steps, row)
    with open_store() as store:
        assert taken_up(store, "hunt.1", None, None) == pytest.approx(expected)


@pytest.mark.parametrize(("has_ended", "expected"), [(False, set()), (True, {"p", "p.eos", "p.lyris"})])
def test_a_finished_child_is_cleaned_only_with_its_run(has_ended, expected):
    parts = [plan_of({"name": name}) for name in ("eos", "lyris")]
    parent = new_parent("p", Plans(parts[0].sweep, parts))
    for each in [parent, *parent.children] if has_ended else parent.children[:1]:
        each.finished_at = now() - timedelta(days=9)
    keep(parent)
    with open_store() as store:
        assert {each.run_id for each in old_runs(store, now())[0]} == expected
