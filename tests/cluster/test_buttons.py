"""The buttons of Prefect's UI, pressed in Chromium. There are two workers, and both stores are on PostgreSQL."""

import subprocess
from datetime import datetime, timedelta

import postgres
import psutil
import pytest
from browser import chromium
from lab import HOLD, until
from prefect import get_client
from prefect.states import Scheduled
from receiver import receiving
from served import ZONE, Served, children_of
from stored import Nights, plan_of
from test_profiles import IN_MS, TRACES

from perfsweep import api
from perfsweep.deployments.install import PREFECT
from perfsweep.store.database import open_store
from perfsweep.store.history import open_regressions
from perfsweep.store.tables import now

pytestmark = [pytest.mark.timeout(600), pytest.mark.xdist_group("buttons")]

#: Each job takes the whole sandbox, so the later blocks wait in the queue. Only the very first trial ends by itself.
ONE_AT_A_TIME = {"script": f'[ "$PERFSWEEP_VARIANT$PERFSWEEP_BLOCK" = a1 ] || {HOLD}', "params": {"gpus": 32}}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with postgres.running() as database:
        stores = {
            "PERFSWEEP_DATABASE_URL": f"postgresql://{database.create()}",
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"postgresql+asyncpg://{database.create()}",
            "PREFECT_SERVER_SERVICES_PAUSE_EXPIRATIONS_LOOP_SECONDS": "1",
        }
        with Served(tmp_path_factory.mktemp("served"), env=stores).in_use() as served:
            command = [*PREFECT, "worker", "start", "--pool=perfsweep", "--name=second"]
            env = served.env | {"PREFECT_WORKER_QUERY_SECONDS": "3", "DO_NOT_TRACK": "1"}
            second = psutil.Popen(command, cwd=served.project, env=env, stdout=subprocess.DEVNULL)
            yield served
            for process in [*second.children(recursive=True), second]:
                process.kill()
            second.wait()


@pytest.fixture
def lab(login, served, monkeypatch):
    for name in ("PERFSWEEP_HOME", "PERFSWEEP_DATABASE_URL"):
        monkeypatch.setenv(name, served.env[name])
    return login


@pytest.fixture(scope="module")
def signed_in(served, tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as page:
        served.sign_in(page)
        yield page


@pytest.fixture
def page(signed_in):
    """An open page of Prefect's goes on asking its server, so it is left blank between its uses."""
    signed_in.goto("about:blank")
    return signed_in


@pytest.fixture
def press(served, page):
    def press(flow_run, item, seconds=None):
        page.goto(f"{served.address}/v2/runs/flow-run/{flow_run}")
        page.get_by_role("button", name="Open menu").first.click()
        page.get_by_role("menuitem", name=item).click()
        dialog = page.locator("[role=dialog], [role=alertdialog]")
        if seconds:
            dialog.get_by_role("spinbutton").fill(str(seconds))
        dialog.get_by_role("button", name=item).last.click()
        dialog.wait_for(state="hidden")
        page.goto("about:blank")

    return press


def test_pause_holds_jobs_back_cancel_keeps_what_had_finished_and_retry_runs_what_failed(served, lab, press):
    script = ONE_AT_A_TIME["script"] + '\n[ $PERFSWEEP_VARIANT$PERFSWEEP_BLOCK != b3 ] || cat "$LAB/data" || exit 1'
    lab.write(**ONE_AT_A_TIME | {"script": script}, repeats=3)
    run = served.start(sweep=str(lab.sweep_file))
    until(lambda: len(lab.ran()) == 2)
    press(run, "Pause")
    until(lambda: any("It is paused. 2 waiting jobs left" in str(each.data) for each in served.artifacts(run)), pause=1)
    assert len(lab.queue()) == 1
    press(run, "Resume")
    until(lambda: len(lab.queue()) == 3)
    press(run, "Cancel")
    until(lambda: f"/perfsweep/runs/{api.results().run_id}/" in served.reach(run, "Cancelled").message, pause=1)
    # The UI offers Retry from the first Cancelled on, so the worker must have done with it by then.
    assert [each.name for each in served.history(run)][-4:] == ["Cancelling", "Stopping", "Cancelled", "Cancelled"]
    [bar] = [each.description for each in served.artifacts(run) if each.type == "progress"]
    assert bar.startswith("0 of 3 blocks done, 3 cancelled.")
    assert ([each.status for each in api.results().trials].count("ok"), lab.queue()) == (1, [])
    assert "crash" not in served.log(run).lower()
    lab.touch("go")
    press(run, "Retry")
    assert "Failed: b, in 1 trial: " in served.reach(run, "Failed").message
    lab.touch("data")
    lab.write("exit 1")
    press(run, "Retry")
    assert served.reach(run, "Completed").message.startswith("The files have changed (workload, ")
    results = api.results()
    assert lab.ran() == ["a 1", "a 1", "a 2", "a 3", "a 3", "b 1", "b 1", "b 2", "b 3", "b 3"]
    assert [(each.n, each.caveats) for each in results.comparisons] == [(3, [])]
    assert sorted(each.type for each in served.artifacts(run)) == ["markdown", "progress", "table"]


def test_delete_cancels_the_jobs(served, lab, press):
    lab.write(**ONE_AT_A_TIME, repeats=2)
    run = served.start(sweep=str(lab.sweep_file))
    until(lambda: len(lab.ran()) == 2)
    press(run, "Delete")
    until(lambda: not lab.queue() and api.results().state == "cancelled", pause=1)


def test_a_night_goes_on_when_a_pause_ends_and_tells_of_its_cancel(served, lab, press):
    lab.write(**ONE_AT_A_TIME, repeats=2)
    with receiving() as messages:
        night = served.start("nightly/nightly", sweeps=[str(lab.sweep_file)], notify="custom-webhook/test")
        until(lambda: len(lab.ran()) == 2)
        [child] = children_of(night)
        for paused, jobs in ((child, 3), (night, 4)):
            press(paused, "Pause", seconds=20)
            until(lambda: len(api.results().jobs) == jobs and len(lab.queue()) == 2)  # noqa: B023
            assert [served.reach(each, "Running").name for each in (night, child)] == ["Running"] * 2
        assert messages == []
        press(night, "Cancel")
        for run in (night, child):
            served.reach(run, "Cancelled")
        [message] = until(lambda: messages)
    assert (message["subject"].endswith(": 1 cancelled"), lab.queue(), lab.ran()) == (True, [], ["a 1", "b 1"])
    assert f"{served.address}/perfsweep/runs/{api.results().run_id}/" in message["body"]


def test_the_buttons_of_a_sweep_on_two_clusters_reach_both(served, lab, press):
    lab.write(HOLD, params={"gpus": 32})
    for name in ("eos", "lyris"):
        (served.project / f"clusters/{name}.yaml").write_text(lab.cluster_file.read_text())
    run = served.start(sweep=str(lab.sweep_file), cluster="eos, lyris")
    until(lambda: lab.ran() and len(lab.queue()) == 2)
    press(run, "Pause")
    until(lambda: len(lab.queue()) == 1 and api.results().state_in_words == "paused", pause=1)
    press(run, "Resume")
    until(lambda: len(lab.queue()) == 2)
    press(run, "Cancel")
    served.reach(run, "Cancelled")
    assert not lab.queue()
    lab.touch("go")
    press(run, "Retry")
    assert "cluster=lyris: Keep a" in served.reach(run, "Completed").message
    assert [served.history(each)[-1].name for each in children_of(run)] == ["Completed"] * 2
    assert lab.ran() == ["a 1", "a 1", "a 1", "b 1", "b 1"]


def test_a_paused_night_tells_what_it_knows_by_its_hour_and_the_rest_when_it_is_resumed(served, lab, press):
    lab.write(HOLD)
    with receiving() as messages:
        # It starts after its hour, so that the test need not wait for that.
        due = Scheduled(scheduled_time=now() - timedelta(minutes=10))
        form = {"notify": "custom-webhook/test", "report_by": f"{datetime.now(ZONE) - timedelta(minutes=5):%H:%M}"}
        night = served.start("nightly/nightly", due, sweeps=[str(lab.sweep_file)], **form)
        lab.first_job()
        press(night, "Pause")
        until(lambda: api.results().paused)
        lab.touch("go")
        until(lambda: messages)
        press(night, "Resume")
        served.reach(night, "Completed")
    assert [each["subject"].rpartition(": ")[2] for each in messages] == ["1 paused", "1 done"]


def test_a_run_is_extended_and_profiled_from_its_own_pages(served, lab, page, press):
    def submit():
        page.get_by_role("button", name="Submit").click()
        started = page.get_by_role("link", name="View run").get_attribute("href").rpartition("/")[2]
        page.goto("about:blank")
        return started

    def name_of(flow_run):
        with get_client(sync_client=True) as client:
            return client.read_flow_run(flow_run).name

    def card_of(flow_run):
        return next(each.description for each in served.artifacts(flow_run) if each.type == "markdown")

    script = f"""
        [ ! -e "$LAB/hold" ] || {HOLD}
        [ -z "$PERFSWEEP_PROFILE_DIR" ] || {TRACES} "$PERFSWEEP_PROFILE_DIR/0.json" "$TOOK"
    """
    lab.write(script, variants={"a": {"took": "150"}, "b": {"took": "100"}}, measure=IN_MS)
    first = served.start(sweep=str(lab.sweep_file))
    assert f"{served.address}/perfsweep/forms/extend?" in served.reach(first, "Completed").message
    before = api.results(str(first))

    lab.touch("hold")
    cancelled = served.start("extend/extend", run=str(first), blocks=5)
    refused = served.start("extend/extend", run="no-such-run")
    until(lambda: len(lab.ran()) > 2)
    press(cancelled, "Cancel")
    until(lambda: "the run is as it was" in served.reach(cancelled, "Cancelled").message, pause=1)
    after = api.results(str(cancelled))
    assert (after.state, after.trials, after.comparisons) == ("done", before.trials, before.comparisons)
    assert "To change the request: http" in served.reach(refused, "Failed").message
    assert "Traceback" not in served.log(refused) + served.log(cancelled)

    lab.touch("go")
    page.goto(f"{served.address}/v2/runs/flow-run/{first}?tab=Artifacts")
    page.get_by_role("link", name=card_of(first).partition(" \u00b7")[0]).first.click()
    page.goto(page.get_by_role("link", name="Open the form").first.get_attribute("href"))
    assert page.get_by_role("spinbutton", name="blocks").input_value() == "2"
    extension = submit()
    assert "Use b" in served.reach(extension, "Completed").message
    assert card_of(first) == card_of(extension)
    assert name_of(first).endswith("continued later, see Artifacts")
    assert name_of(extension).startswith("extend test on cluster, 2 blocks (")

    page.goto(f"{served.address}/perfsweep/forms/profile")
    page.get_by_role("textbox", name="Run Name").fill("why is b faster")
    page.get_by_role("textbox", name="run", exact=False).nth(1).fill(extension)
    profile = submit()
    assert ("sort" in served.reach(profile, "Completed").message, name_of(profile)) == (True, "why is b faster")


def test_a_regression_is_accepted_from_the_history(served, lab, page):
    with open_store() as store:
        Nights(store, now() - timedelta(days=10)).statuses(*[1] * 8, 1.2, plan=plan_of(name="llama"))
    page.goto(f"{served.address}/perfsweep/")
    page.get_by_role("link", name="The history of llama on c").click()
    series = page.get_by_text("perfsweep accept").last.inner_text().split()[-1]
    with get_client(sync_client=True) as client:
        page.goto(
            f"{served.address}/v2/deployments/deployment/{client.read_deployment_by_name('accept/accept').id}/run"
        )
    page.get_by_role("textbox", name="series").fill(series)
    page.get_by_role("button", name="Submit").click()
    run = page.get_by_role("link", name="View run").get_attribute("href").rpartition("/")[2]
    assert served.reach(run, "Completed").message.startswith("Accepted as the new level: llama on c.")
    with open_store() as store, store.session() as session:
        assert open_regressions(session) == []
