"""How a run looks from Prefect's side."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from cryptography.fernet import Fernet
from lab import HOLD, until
from prefect import get_client
from prefect.blocks.system import Secret
from prefect.client.schemas.filters import FlowRunFilter, LogFilter
from prefect.settings import PREFECT_SERVER_DATABASE_CONNECTION_URL, temporary_settings
from prefect.states import Running
from web_proxy import web_proxy

from perfsweep.deployments.automations import resume_orphans
from perfsweep.errors import InputError
from perfsweep.flows.clean_up import clean_up
from perfsweep.store.tables import now
from perfsweep.tasks.secret_blocks import find_secret


def test_a_run_shows_on_the_users_server_with_its_steps_uncached(lab):
    lab.write()
    assert lab.cli("run", str(lab.sweep_file), "--run-id", "shown").returncode == 0
    with get_client(sync_client=True) as client:
        [run] = client.read_flow_runs(flow_run_filter=FlowRunFilter(name={"any_": ["shown"]}))

        def tasks():
            found = client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [run.id]}))
            return {task.name for task in found} == {"block 1", "publish"} and found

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


def temporary_server(parent):
    # process_iter allows for processes that end meanwhile, and for zombies.
    children = [each for each in psutil.process_iter(["ppid", "cmdline"]) if each.info["ppid"] == parent]
    [server] = [child for child in children if "temporary_server" in str(child.info["cmdline"])]
    return server, Path(server.cmdline()[-1])


@pytest.fixture
def users_database(prefect_server, tmp_path):
    """With a Secret block in it, and last touched by a newer Prefect."""
    Secret(value="from-the-block").save("own-token", overwrite=True)
    (file := tmp_path / "their #1/prefect.db").parent.mkdir()
    with closing(sqlite3.connect(temporary_server(os.getpid())[1])) as live, closing(sqlite3.connect(file)) as copy:
        live.backup(copy)
        copy.executescript("PRAGMA journal_mode = WAL; UPDATE alembic_version SET version_num = 'newer'")
    return file


def test_the_temporary_server_is_private_and_dies_with_the_run(login, users_database, home):
    login.write(f'echo "$OWN_TOKEN" >"$LAB/seen"; {HOLD}', secrets=["OWN_TOKEN"])
    before = users_database.read_bytes()
    with web_proxy() as proxy:
        env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_API")}
        env |= proxy.env | {"PREFECT_HOME": str(users_database.parent)}
        driver = login.start(env=env)
        assert until(lambda: login.lines("seen")) == ["from-the-block"]
        server, database = temporary_server(driver.pid)
        [address] = {each.laddr for each in server.net_connections("tcp") if each.status == psutil.CONN_LISTEN}
        assert (address.ip, server.environ()["PREFECT_SERVER_ANALYTICS_ENABLED"]) == ("127.0.0.1", "false")
        named = env | {"PREFECT_API_URL": f"http://localhost:{address.port}/api"}
        unsigned = login.cli("run", "--run-id", "r", env=named)
        assert (unsigned.returncode, "401 Unauthorized" in unsigned.stderr) == (2, True)
        driver.kill()
        until(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)
        login.touch("go")
        assert json.loads(login.cli("run", "--run-id", "r", "--json", env=env).stdout)["state"] == "done"
    assert (proxy.seen, database.parent.exists(), users_database.read_bytes() == before) == ([], False, True)
    assert [*home.rglob("*-wal"), *users_database.parent.glob("prefect.db-*")] == []


def test_a_secret_block_is_read_from_a_database_that_is_in_use_or_else_the_cause_is_named(users_database, monkeypatch):
    Secret.delete("own-token")
    with temporary_settings({PREFECT_SERVER_DATABASE_CONNECTION_URL: f"sqlite+aiosqlite:///{users_database}"}):
        with closing(sqlite3.connect(users_database)) as in_use:
            in_use.executescript("UPDATE block_document SET name = 'renamed' WHERE name = 'own-token'")
            assert find_secret("RENAMED") == "from-the-block"
        with pytest.raises(InputError, match="The secret OWN_TOKEN has no value"):
            find_secret("OWN_TOKEN")
        monkeypatch.setenv("PREFECT_SERVER_ENCRYPTION_KEY", Fernet.generate_key().decode())
        with pytest.raises(InputError, match="PREFECT_SERVER_ENCRYPTION_KEY is not its key"):
            find_secret("RENAMED")
        users_database.write_text("damaged" * 100)
        with pytest.raises(InputError, match=r"not a database\)\. Export RENAMED"):
            find_secret("RENAMED")
