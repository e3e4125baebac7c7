"""How a run looks from Prefect's side."""

import json
import os

import psutil
from lab import HOLD, until
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, LogFilter
from prefect.states import Running

from perfsweep.deployments.automations import resume_orphans
from perfsweep.flows.clean_up import clean_up
from perfsweep.store.tables import now

STEPS = {"generate", "submit", "poll", "collect", "judge", "publish"}


def test_a_run_shows_on_the_users_server_with_its_steps_uncached(lab):
    lab.write()
    assert lab.cli("run", str(lab.sweep_file), "--run-id", "shown").returncode == 0
    with get_client(sync_client=True) as client:
        [run] = client.read_flow_runs(flow_run_filter=FlowRunFilter(name={"any_": ["shown"]}))

        def tasks():
            found = client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [run.id]}))
            return {task.name.partition("-")[0] for task in found} == STEPS and found

        assert run.state.is_completed()
        assert {task.cache_key for task in until(tasks)} == {None}
        logs = client.read_logs(LogFilter(flow_run_id={"any_": [run.id]}))
    assert any(entry.message.startswith("Submitted job") for entry in logs)


def test_restarts_of_serve_start_a_run_a_bounded_number_of_times(prefect_server):
    with get_client(sync_client=True) as client:
        run, after = client.create_flow_run(clean_up, tags=["perfsweep"]).id, []
        for _ in range(10):
            client.set_flow_run_state(run, Running())
            resume_orphans(client, now())
            after.append(client.read_flow_run(run).state.name)
    assert after == ["Resuming"] * 9 + ["Crashed"]


def test_the_temporary_server_is_private_and_dies_with_the_run(login):
    login.write(HOLD)
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_API")}
    driver = login.start(env=env)
    login.first_job()
    [server] = [child for child in psutil.Process(driver.pid).children() if "temporary_server" in str(child.cmdline())]
    [address] = {each.laddr for each in server.net_connections("tcp") if each.status == psutil.CONN_LISTEN}
    assert (address.ip, server.environ()["PREFECT_SERVER_ANALYTICS_ENABLED"]) == ("127.0.0.1", "false")
    unsigned = login.cli("run", "--run-id", "r", env=env | {"PREFECT_API_URL": f"http://127.0.0.1:{address.port}/api"})
    assert (unsigned.returncode, "401 Unauthorized" in unsigned.stderr) == (2, True)
    driver.kill()
    until(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)
    login.touch("go")
    assert json.loads(login.cli("run", "--run-id", "r", "--json", env=env).stdout)["state"] == "done"
