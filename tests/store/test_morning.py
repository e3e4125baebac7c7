"""How each nightly sweep stands, in `status` and on the site's first page."""

import json
import re
from datetime import timedelta

import pytest
from starlette.testclient import TestClient
from stored import Nights, finished, keep, plan_of
from typer.testing import CliRunner

from perfsweep import home
from perfsweep.cli.main import app
from perfsweep.errors import InputError
from perfsweep.hints import form_address
from perfsweep.history import roster
from perfsweep.history.accepting import accept
from perfsweep.history.morning import morning
from perfsweep.plan.several import Plans
from perfsweep.report.morning import summary
from perfsweep.site.app import create_site
from perfsweep.store.database import open_store
from perfsweep.store.snapshot import new_parent
from perfsweep.store.tables import now

CRASH, MARKUP = "KeyError: 'bias'", "<script>alert(1)</script>"
GOOD = [1] * 7
on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def store():
    with open_store() as opened:
        yield opened


def record(store, values, name="s", *, days_ago=0, spare=0, again=..., **keys):
    """The last of the nights was an hour and `days_ago` ago. `spare` leaves room for so many more."""
    nights = Nights(store, now() - timedelta(days=len(values) + days_ago + spare, hours=1), prefix=f"{name}-")
    for number, value in enumerate(values, 1):
        commit = "a" if value == values[0] else "b"
        nights(value, again if number == len(values) else ..., plan=plan_of(name=name, **keys), commit=commit)
    return nights


def only(store):
    [status] = morning(store)
    return status


def test_status_has_a_line_for_each_nightly_sweep_with_the_worst_first(store):
    record(store, GOOD, "fine")
    record(store, [*GOOD, 1.2], "doubted", again=None)
    record(store, GOOD, "stopped", days_ago=5)
    record(store, [*GOOD, CRASH, CRASH], "broken")
    record(store, [*GOOD, 1.08, 1.08, 1.08], "slow", owner=MARKUP)
    keep(finished(plan_of(name="ad-hoc"), lambda *_: 1))
    found = json.loads(CliRunner().invoke(app, ["status", "--json"]).stdout)["sweeps"]
    assert [(each["sweep"], each["state"], each["run_id"]) for each in found] == [
        ("slow", "regressed", "slow-8"),
        ("broken", "failing", "broken-9"),
        ("stopped", "silent", "stopped-7"),
        ("doubted", "unconfirmed", "doubted-8"),
        ("fine", "ok", "fine-7"),
    ]
    firsts = "slow-8", "broken-8", "stopped-7", "doubted-8", "fine-1"
    assert [each["since"] for each in found] == [
        store.get(each).created_at.isoformat("T", "seconds") for each in firsts
    ]
    assert re.fullmatch(r"(7\.[7-9]|8\.[0-3])% slower\.", found[0]["summary"])
    assert found[1]["summary"] == f"3 trials failed: it exited with 1 ({CRASH})."
    for run_id in ("slow-8", "broken-9"):
        (log := home.run_folder(run_id) / "jobs/j1/1/log").parent.mkdir(parents=True)
        log.write_text(run_id)
    site = TestClient(create_site(None))
    page = site.get("/").text
    assert ("<h1>4 of 5 sweeps need attention</h1>" in page, MARKUP in page) == (True, False)
    links = [each.replace("&amp;", "&") for each in re.findall(r'href="([^"]*)"', page)]
    assert {site.get(f"/{each}").status_code for each in links} == {200}
    wanted = (
        "runs/slow-8/",
        "diff?old=slow-7&new=slow-8",
        "diff?old=broken-7&new=broken-8",
        "runs/broken-9/jobs/j1/1/log",
    )
    assert {f"./{each}" for each in (*wanted, "runs/slow-8/jobs/j1/1/log")} <= {*links}


@on_sqlite
@pytest.mark.parametrize(
    ("values", "state", "words"),
    [
        ([1, 1], "ok", "Too new to judge its speed: 2 of 6 nights."),
        ([CRASH], "failing", "3 trials failed"),
        ([*GOOD, *[1.08] * 9], "regressed", "% slower."),
        ([*GOOD, 1.08, 1.255, 1.255], "regressed", "25."),
        ([*GOOD, 1.08, CRASH], "regressed", "% slower. Failing: 6 trials failed"),
        ([*GOOD, 1.08, 1, 1], "ok", "Fixed on "),
        ([*GOOD, CRASH, 1], "ok", "No longer fails with exit_code."),
        ([*GOOD, 1.08, *[1] * 9], "ok", "Steady."),
        ([*GOOD, 0.9, 0.9], "ok", "Improved on "),
    ],
)
def test_a_sweep_is_what_its_nights_have_left_it(store, values, state, words):
    record(store, values)
    assert (only(store).state, words in summary(only(store))) == (state, True)


@on_sqlite
@pytest.mark.parametrize("again", [..., None])
def test_what_is_accepted_is_ok_at_once_and_says_so(store, again):
    record(store, [*GOOD, 1.2], again=again)
    accept(store, ["s"])
    assert only(store).state == "ok"
    assert re.fullmatch(r"Accepted on \S+: (19|20)\.\d% slower\.", summary(only(store)))


@on_sqlite
def test_a_flip_is_told_and_a_variant_that_left_the_sweep_fails_no_more(store):
    variants = {name: {"x": name} for name in "abc"}
    usual = {"a": 1, "b": 1.1, "c": 1}
    nights = record(store, [*[usual] * 7, usual | {"b": 0.9, "c": CRASH}], variants=variants, spare=1)
    assert summary(only(store)).startswith("c: 6 trials failed")
    nights(usual | {"b": 0.9}, plan=plan_of(variants={name: variants[name] for name in "ab"}))
    assert only(store).state == "ok"
    assert re.match(r"Flipped on \S+: b used to be slower than a", summary(only(store)))


@on_sqlite
def test_a_run_that_has_not_ended_changes_nothing_until_it_is_stopped_or_overdue(store):
    record(store, [1] * 3, days_ago=1)
    run = finished(plan_of(), lambda *_: 1)
    run.recorded, run.finished_at = True, None
    run.lease_holder, run.lease_expires_at = "elsewhere 1 1", now() + timedelta(hours=1)
    keep(run)
    assert (only(store).state, summary(only(store)).endswith("is still running.")) == ("ok", True)
    assert morning(store, now() + timedelta(days=4))[0].state == "silent"
    with store.alone() as session:
        run.lease_expires_at, run.error = now(), "login refuses connections\nNothing was submitted."
        session.merge(run)
    assert (only(store).state, summary(only(store))) == (
        "failing",
        "Stopped before its end: login refuses connections.",
    )


def test_a_retired_sweep_is_left_out_until_it_runs_again(store):
    record(store, [1], days_ago=9)
    with pytest.raises(InputError, match="no nightly sweep `s` on other"):
        roster.retire(store, ["s"], "other")
    assert CliRunner().invoke(app, ["retire", "s"]).stdout == "Retired until it next runs: s on c\n"
    assert morning(store) == []
    Nights(store)(1)
    assert only(store).state == "ok"


def test_a_sweep_whose_file_no_longer_loads_is_failing_under_its_own_name(store):
    record(store, [1], "llama")
    roster.note_start(store, "sweeps/a.yaml", "llama", None)
    for source in ("a", "b"):
        roster.note_start(store, f"sweeps/{source}.yaml", source, "line 3: a tab.")
    assert {(each.sweep, each.state, summary(each)) for each in morning(store)} == {
        (name, "failing", "Could not start: line 3: a tab.") for name in ("llama", "b")
    }
    assert "Could not start" in TestClient(create_site(None)).get("/").text
    roster.retire(store, ["b"])
    roster.note_start(store, "sweeps/a.yaml", "llama", None)
    assert only(store).state == "ok"


@on_sqlite
def test_a_sweep_on_two_clusters_has_a_line_for_each(store):
    parts = [plan_of({"name": name}) for name in ("eos", "lyris")]
    parent = new_parent("p", Plans(parts[0].sweep, parts))
    for child, plan, value in zip(parent.children, parts, (1, CRASH), strict=True):
        finished(plan, lambda *_, value=value: value, run=child).recorded = True
    parent.recorded = True
    keep(parent)
    assert [(each.cluster, each.state) for each in morning(store)] == [("lyris", "failing"), ("eos", "ok")]


@on_sqlite
def test_what_changed_is_stored_without_a_credential_that_only_its_runs_know(store):
    nights, plan = record(store, GOOD, spare=1), plan_of(params={"gpus": "8"}, slurm={"comment": "--token Zx81kQp0Lm"})
    assert "--comment none → --token [secret" in str(nights(1.2, plan=plan).series[0].cause.differences)
    assert "Zx81kQp0Lm" not in str(only(store).topics[0].cause)


@on_sqlite
def test_a_regression_links_to_the_form_that_accepts_it(store):
    [series] = record(store, GOOD, spare=1)(1.2).series
    address = form_address("../..", "accept", {"series": series.series})
    assert f'href="{address}"' in TestClient(create_site(None)).get("/runs/s-8/").text
