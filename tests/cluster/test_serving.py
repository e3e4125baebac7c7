"""A user's project under `perfsweep serve`: a real server, worker and browser, on a site with a web proxy."""

import json
import re
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import pytest
from browser import chromium
from lab import HOLD, until
from prefect import get_client
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from prefect.blocks.system import Secret
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.schedules import CronSchedule
from prefect.states import AwaitingRetry, Cancelled, Cancelling, Crashed, Pending, Running, Scheduled
from served import ZONE, Served, children_of
from web_proxy import web_proxy

from perfsweep.deployments.automations import AUTOMATIONS
from perfsweep.deployments.install import install
from perfsweep.flows.clean_up import clean_up
from perfsweep.tasks.clusters import SlurmCluster

pytestmark = pytest.mark.timeout(600)
# The two groups run side by side, each with a server of its own, unless one worker happens to get both.
in_use, in_trouble = pytest.mark.xdist_group("in use"), pytest.mark.xdist_group("in trouble")

ONCE = ["a 1", "b 1"]


@pytest.fixture(scope="module")
def proxy():
    with web_proxy() as proxy:
        yield proxy
    assert {target for target, _ in proxy.seen} <= {proxy.webhook}


@pytest.fixture(scope="module")
def served(tmp_path_factory, proxy):
    with Served(tmp_path_factory.mktemp("served"), proxy).in_use() as served:
        yield served


@pytest.fixture
def lab(login, served, monkeypatch):
    monkeypatch.setenv("PERFSWEEP_HOME", str(served.home))
    return login


@in_use
def test_from_the_form_to_the_verdict_in_a_browser(served, lab):
    lab.write(name="from-the-form", cluster="lab", variants={"on": {"took": "1.0"}, "off": {"took": "0.9"}})
    SlurmCluster.of(lab.loaded_cluster()).save("lab")
    assert httpx.post(f"{served.address}/api/flow_runs/filter", trust_env=False).status_code == 401
    with chromium(lab.folder) as page:
        served.sign_in(page)
        page.get_by_role("link", name="Deployments").first.click()
        page.get_by_role("link", name="ad-hoc").first.click()
        page.wait_for_url("**/deployment/**")
        page.get_by_role("button", name="Run").first.click()
        page.get_by_text("Custom run").click()
        page.get_by_role("textbox", name="sweep").fill(lab.sweep_file.read_text())
        page.get_by_role("spinbutton", name="repeats").fill("3")
        page.get_by_role("button", name="Submit").click()
        link = page.get_by_role("link", name="View run").get_attribute("href")
        page.goto("about:blank")
        served.reach(link.rpartition("/")[2], "Completed")
        page.goto(served.address + link)
        page.get_by_text("from-the-form on lab").first.wait_for()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_role("link", name="10.0% faster: use off").click()
        assert "Use off, which is 10.0% faster than on" in page.locator("strong").first.inner_text()
        chart = page.get_by_role("img", name="Changes against the baseline")
        assert chart.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
        # Who has signed in to Prefect is not asked again.
        logs = [each.get_attribute("href") for each in page.get_by_role("link", name="log", exact=True).all()]
        report = page.get_by_role("link", name="The full report").first.get_attribute("href")
        assert sorted(page.goto(each).text() for each in logs) == ["took 0.9\n"] * 3 + ["took 1.0\n"] * 3
        page.goto(report)
        assert page.locator("h1").inner_text() == "Use off, 10.0% faster"
        page.get_by_role("link", name="Runs").click()
        assert "Use off, 10.0% faster" in page.locator("article", has_text="from-the-form").inner_text()
    stranger = httpx.get(report, trust_env=False)
    assert (stranger.status_code, stranger.headers["WWW-Authenticate"][:5]) == (401, "Basic")
    with get_client(sync_client=True) as client:
        tasks = until(lambda: client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [link[-36:]]})))
    assert {each.name for each in tasks} <= {"blocks 1 to 3", "publish"}
    [event] = until(lambda: served.events("perfsweep.sweep.finished", "perfsweep.sweep.from-the-form"))
    assert event["payload"]["comparisons"][0]["verdict"] == "faster"


@in_use
def test_a_nights_sweep_is_cancelled_and_retried_by_itself_and_submits_nothing_twice(served, lab):
    lab.cluster["max_queued"] = 1
    lab.write(f"[ $PERFSWEEP_BLOCK = 1 ] || {HOLD}", repeats=2)
    night = served.start("nightly/nightly", sweeps=[str(lab.sweep_file)], notify="")
    until(lambda: len(lab.ran()) == 3)
    [run] = children_of(night)
    served.set(run, Cancelling())
    served.reach(run, "Cancelled")
    assert (served.reach(night, "PartlyCancelled").message[:12], lab.queue()) == ("1 cancelled.", [])
    lab.touch("go")
    lab.write("exit 1")
    served.set(run, AwaitingRetry(scheduled_time=datetime.now(UTC)))
    served.reach(run, "Completed")
    assert lab.ran() == ["a 1", "a 2", "b 1", "b 2", "b 2"]


@in_use
def test_a_scheduled_night_runs_and_a_missed_night_is_skipped(served, lab):
    lab.write()
    form = {"subject": "{{subject}}"}
    CustomWebhookNotificationBlock(name="test", url=served.proxy.webhook, json_data=form).save("test")
    text = (served.project / "prefect.yaml").read_text().replace("sweeps/cuda-graphs.yaml", str(lab.sweep_file))
    (served.project / "prefect.yaml").write_text(text.replace('""', "custom-webhook/test"))
    prefect = [Path(sys.executable).with_name("prefect"), "--no-prompt", "deploy", "--all"]
    subprocess.run(prefect, cwd=served.project, env=served.env, check=True)
    missed = served.start("nightly/nightly", Scheduled(scheduled_time=datetime.now(UTC) - timedelta(days=1)))
    assert "could start only" in served.reach(missed, "Skipped").message
    with get_client(sync_client=True) as client:
        ahead = FlowRunFilter(tags={"all_": ["auto-scheduled"]})
        nights = until(lambda: client.read_flow_runs(flow_run_filter=ahead), pause=1)
    night = min(nights, key=lambda each: each.expected_start_time)
    assert f"0 {night.expected_start_time.astimezone(ZONE).hour} * * *" == served.cron
    # In place of waiting for that hour.
    served.set(night.id, Scheduled(scheduled_time=datetime.now(UTC)), force=True)
    served.reach(night.id, "Completed")
    messages = [json.loads(body) for _, body in served.proxy.seen]
    assert lab.ran() == ONCE
    assert [re.sub(r".*: ", "", each["subject"]) for each in messages] == ["skipped", "1 done"]


@in_use
def test_a_night_that_is_overdue_outlives_deploying_over_a_schedule_from_the_ui(served, lab):
    def nights():
        wanted = FlowRunFilter(tags={"all_": ["auto-scheduled"]}, state={"type": {"any_": ["SCHEDULED"]}})
        return client.read_flow_runs(flow_run_filter=wanted)

    with get_client(sync_client=True) as client:
        client.request("PATCH", "/work_pools/perfsweep", json={"is_paused": True})
        nightly = client.read_deployment_by_name("nightly/nightly")
        client.update_deployment_schedule(
            nightly.id, nightly.schedules[0].id, schedule=CronSchedule(cron="* * * * * *")
        )
        due = min(each.expected_start_time for each in until(nights, pause=1))
        until(lambda: datetime.now(UTC) > due)
        client.update_deployment_schedule(nightly.id, nightly.schedules[0].id, active=False)
        before = sorted(each.expected_start_time for each in nights())
        install(served.project)
        after = nights()
        for each in after:
            client.delete_flow_run(each.id)
        client.request("PATCH", "/work_pools/perfsweep", json={"is_paused": False})
    assert sorted(each.expected_start_time for each in after) == before != []


@in_trouble
def test_a_night_outlives_being_taken_for_dead_and_restarts_of_the_server_and_of_serve(served, lab):
    lab.write(HOLD)
    run = served.start("nightly/nightly", sweeps=[str(lab.sweep_file)], notify="")
    lab.first_job()
    served.set(run, Crashed())
    until(lambda: [state.name for state in served.history(run)].count("Running") == 2, pause=1)
    served.child("server").kill()
    served.reach(run, "Running")
    Secret(value="from-before").save("kept")
    with get_client(sync_client=True) as client:
        nightly = client.read_deployment_by_name("nightly/nightly")
        edited = nightly.parameters | {"notify": "slack-webhook/from-the-ui", "skip_after": "1h"}
        client.update_deployment(nightly.id, DeploymentUpdate(parameters=edited))
        cron = CronSchedule(cron=served.cron.replace("0 ", "30 ", 1), timezone="America/Los_Angeles")
        client.update_deployment_schedule(nightly.id, nightly.schedules[0].id, schedule=cron)
    (file := served.project / "prefect.yaml").write_text(file.read_text().replace("skip_after: 4h", "skip_after: 5h"))
    with get_client(sync_client=True) as client:
        old, recent = (client.create_flow_run(clean_up, state=Cancelled()).id for _ in range(2))
    served.process.terminate()
    served.process.communicate()
    with closing(sqlite3.connect(served.database)) as database:
        # As 0.1.0 left it.
        database.execute("PRAGMA journal_mode = WAL")
        for flow_run, days in ((old, 91), (recent, 89)):
            ended = f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%d %H:%M:%S.%f}"
            database.execute("UPDATE flow_run SET end_time = ? WHERE id = ?", [ended, str(flow_run)])
        database.commit()
    served.begin()
    served.wait()
    with get_client(sync_client=True) as client:
        nightly = client.read_deployment_by_name("nightly/nightly")
    assert [each.schedule for each in nightly.schedules] == [cron]
    assert nightly.parameters == edited | {"skip_after": "5h"}
    for words in (
        "nightly: the schedule is kept as it was set in the UI (30 ",
        "nightly: `notify` is kept as it was set in the UI",
        'nightly: `skip_after` now follows prefect.yaml ("5h"), and no longer the UI ("1h")',
        "nightly will not run. notify: there is no block `slack-webhook/from-the-ui`",
    ):
        assert words in served.said
    lab.touch("go")
    served.reach(run, "Completed")
    assert (lab.ran(), Secret.load("kept").get(), list(served.home.rglob("*-wal"))) == (ONCE, "from-before", [])
    assert [served.history(child)[-1].name for child in children_of(run)] == ["Completed"]
    until(lambda: not served.history(old), pause=1)
    assert served.history(recent)


@in_trouble
def test_writers_wait_for_each_other_and_none_is_turned_away(served):
    with httpx.Client(auth=tuple(served.password.split(":")), trust_env=False, timeout=60) as client:
        flow = client.post(f"{served.address}/api/flows/", json={"name": "crowd"}).json()["id"]
        with ThreadPoolExecutor(12) as pool:
            replies = pool.map(
                lambda _: client.post(f"{served.address}/api/flow_runs/", json={"flow_id": flow}), range(24)
            )
    assert {reply.status_code for reply in replies} == {201}


@in_use
def test_a_long_log_is_rotated(served):
    log, older = served.home / "worker.log", served.home / "worker.log.1"
    with log.open("ab") as file:
        file.write(b"x" * 11_000_000 + b"the last line\n")
    until(lambda: older.exists() and b"the last line" in older.read_bytes())
    assert (older.stat().st_size, log.stat().st_size < 1_000_000) == (10_000_000, True)


@in_trouble
def test_deploying_again_leaves_the_automations_watching(served):
    def triggers():
        with get_client(sync_client=True) as client:
            found = client.request("POST", "/automations/filter").json()
        return {each["name"]: each["trigger"]["id"] for each in found if "clean up" not in each["name"]}

    before = triggers()
    install(served.project)
    assert (len(before), triggers()) == (4, before)


@in_trouble
def test_a_run_that_keeps_crashing_is_resumed_three_times(served):
    def crash(run):
        served.set(run, Running())
        served.set(run, Crashed())

    with get_client(sync_client=True) as client:
        doomed, later = (client.create_flow_run(clean_up, tags=["perfsweep"]).id for _ in range(2))
    for _ in range(3):
        crash(doomed)
        served.reach(doomed, "Resuming")
    crash(doomed)
    crash(later)
    served.reach(later, "Resuming")
    assert served.history(doomed)[-1].name == "Crashed"
    # Called silent again before it has started again.
    served.set(later, Crashed(message="No heartbeat: its worker has stopped."))
    served.reach(later, "Resuming")


@in_trouble
def test_a_run_that_crashes_before_it_begins_is_resumed_and_at_last_given_up(served):
    with get_client(sync_client=True) as client:
        run = client.create_flow_run(clean_up, tags=["perfsweep"]).id
    for _ in range(5):
        served.set(run, Crashed(message="Failed to submit flow run to infrastructure: 503"))
        served.reach(run, "Resuming")
    served.set(run, Crashed())
    assert "keeps crashing as it starts" in served.reach(run, "Failed").message


@in_trouble
def test_a_killed_worker_leaves_the_jobs_and_nobody_is_needed(served, lab):
    with get_client(sync_client=True) as client:
        # Less to wait for, and still longer than a heartbeat.
        sooner = AUTOMATIONS[0].model_copy(deep=True)
        sooner.trigger.within = timedelta(seconds=40)
        client.update_automation(client.read_automations_by_name(sooner.name)[0].id, sooner)
        pending = client.create_flow_run(clean_up, tags=["perfsweep"]).id
    served.set(pending, Pending(name="Submitting"))
    lab.write(HOLD)
    resumed, cancelled, stopped = (
        served.start(sweep=str(lab.sweep_file), run_id=run_id) for run_id in ("", "", "stopped")
    )
    until(lambda: len(lab.ran()) == 3)
    worker = served.child("worker")
    # `serve` gives up on a worker that ends within 20 s of its start.
    until(lambda: datetime.now(UTC).timestamp() - worker.create_time() > 22)
    for process in [worker, *worker.children(recursive=True)]:
        process.kill()
    assert len(lab.queue()) == 3
    # Five minutes after a Cancel that nobody hears, the server does this itself.
    served.set(cancelled, Cancelled(), force=True)
    assert lab.cli("cancel", "stopped").returncode == 0
    until(lambda: len(lab.queue()) == 1)
    lab.touch("go")
    served.reach(resumed, "Completed")
    served.reach(stopped, "Cancelled")
    served.reach(pending, "Resuming")
    # The clean-up has collected what was there, and ended the run.
    until(lambda: any("(cancelled)" in each.description for each in served.artifacts(cancelled)), pause=1)
    names = [state.name for state in served.history(resumed)]
    assert (names.index("Crashed") + 1 == names.index("Resuming"), lab.ran()) == (True, ["a 1"] * 3 + ["b 1"])
