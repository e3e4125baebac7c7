"""The two flows, called in this process."""

import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from datetime import datetime, timedelta

import httpx
import pytest
from lab import HOLD, until
from prefect import flow, get_client
from prefect.client.schemas.filters import ArtifactFilter
from prefect.flow_engine import run_flow
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, PREFECT_CLIENT_MAX_RETRIES, temporary_settings
from prefect.states import Cancelling
from proxy import Proxy
from receiver import receiving
from served import children_of
from stored import Nights

from perfsweep.cli.launch import launch
from perfsweep.flows.accept import accept
from perfsweep.flows.nightly import nightly
from perfsweep.flows.sweep import run_sweep
from perfsweep.history.morning import morning
from perfsweep.plan.load import load_plan
from perfsweep.store.database import open_store
from perfsweep.store.tables import now
from perfsweep.tasks.children import ChildRun
from perfsweep.tasks.clusters import SlurmCluster
from perfsweep.tasks.root import root_flow_run

NOTIFY = "custom-webhook/test"


def sweep(lab, name, script="", **keys):
    lab.write(script, name=name, **keys)
    return str(lab.sweep_file.rename(lab.folder / f"{name}.yaml"))


def runs():
    with open_store() as store:
        return {run.name: run for run in store.latest(10)}


def artifacts(state, kind):
    with get_client(sync_client=True) as client:
        wanted = ArtifactFilter(flow_run_id={"any_": [state.state_details.flow_run_id]}, type={"any_": [kind]})
        return sorted(client.read_artifacts(artifact_filter=wanted), key=lambda each: each.created)


def children(state):
    """Their states, by their sweeps' names."""
    with get_client(sync_client=True) as client:
        found = map(client.read_flow_run, children_of(state.state_details.flow_run_id))
        return {each.name.partition(",")[0]: each.state for each in found}


def test_a_nights_sweeps_run_side_by_side_and_a_failure_stops_no_other(lab):
    sources = [
        str(lab.folder / "absent.yaml"),
        sweep(lab, "first", HOLD, repeats=3),
        sweep(lab, "second", 'touch "$LAB/go"; [ $PERFSWEEP_VARIANT = a ] || exit 3'),
    ]
    logins = lab.sandbox.daemon("sshd").log.read_text().count("Accepted publickey")
    with receiving([500]) as messages:
        state = nightly(sources, notify=NOTIFY, return_state=True)
    assert (state.is_failed(), state.message[:27]) == (True, "2 failed, 1 done.\n\nabsent: ")
    assert "absent.yaml: cannot be read" in state.message
    assert "second: Failed: b, in 1 trial: the script exited with 3" in state.message
    assert lab.sandbox.daemon("sshd").log.read_text().count("Accepted publickey") == logins + 1
    [message] = messages
    assert message["subject"].endswith(": 1 done, 2 failed")
    for words in (
        "2 of 3 sweeps need attention: 2 failing, 1 ok.",
        "absent.yaml: cannot be read",
        "first on cluster: Keep a: b is 50.0% slower (",
        "Failed: b, in 1 trial: the script exited with 3",
    ):
        assert words in message["body"]
    assert [each.key for each in artifacts(state, "markdown")] == ["history"]
    assert {
        name: (child.name, [each.key for each in artifacts(child, "markdown")], len(artifacts(child, "progress")))
        for name, child in children(state).items()
    } == {"absent": ("Failed", [], 0), "first": ("Completed", ["first"], 1), "second": ("Failed", ["second"], 1)}
    assert [run.recorded for run in runs().values()] == [True, True]


def test_a_night_waits_for_a_login_node_that_is_away_as_it_starts(lab):
    def come_back():
        until(lambda: messages)
        proxy.refuse(False)

    with Proxy(lab.cluster["port"]) as proxy, receiving() as messages, ThreadPoolExecutor(1) as pool:
        proxy.refuse(True)
        lab.cluster |= {"port": proxy.port, "known_hosts": str(proxy.known_hosts(lab.sandbox, lab.folder))}
        side = pool.submit(come_back)
        hour = f"{datetime.now().astimezone() + timedelta(seconds=15):%H:%M:%S}"
        assert nightly([sweep(lab, "first")], report_by=hour, notify=NOTIFY, return_state=True).is_completed()
        side.result()
    assert [each["subject"].rpartition(": ")[2] for each in messages] == ["1 cut off from its cluster", "1 done"]
    assert ("Waiting up to 30 min" in messages[0]["body"], runs()["first"].error) == (True, None)


def test_what_is_known_is_published_by_the_hour_and_the_rest_when_it_comes(lab):
    sources = [sweep(lab, "quick"), sweep(lab, "slow", HOLD)]
    hour = f"{datetime.now().astimezone() + timedelta(seconds=20):%H:%M:%S}"
    with receiving() as messages, ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: until(lambda: messages) and lab.touch("go"))
        state = nightly(sources, report_by=hour, notify=NOTIFY, return_state=True)
    first, rest = messages
    assert (state.is_completed(), "slow on cluster (running): Nothing was measured yet." in first["body"]) == (
        True,
        True,
    )
    assert ("the rest" in rest["subject"], "slow on cluster: " in rest["body"]) == (True, True)
    assert ["(running)" in each.data for each in artifacts(children(state)["slow"], "markdown")] == [False]


def test_a_message_that_cannot_be_sent_fails_the_night_but_not_its_sweeps(lab):
    with receiving([504]):
        state = nightly([sweep(lab, "only")], notify=NOTIFY, return_state=True)
    assert (state.is_failed(), state.message[:7], "may have arrived" in state.message) == (True, "1 done.", True)


def test_a_night_that_could_tell_nobody_runs_no_job(lab):
    state = nightly([sweep(lab, "only")], notify="slack-webhook/absent", return_state=True)
    assert (state.is_failed(), "no block `slack-webhook/absent`" in state.message, runs()) == (True, True, {})


def test_a_time_that_yaml_turned_into_a_number_is_refused_with_the_cure(lab):
    with receiving() as messages:
        assert nightly([], report_by="630", notify=NOTIFY, return_state=True).is_failed()
    assert 'as "07:00", in quotes' in messages[0]["body"]


def test_a_pasted_sweep_on_a_block_with_some_of_its_variants(lab):
    lab.write(variants={name: {"took": "1"} for name in "abc"})
    SlurmCluster.of(lab.loaded_cluster()).save("pasted", overwrite=True)
    form = {"sweep": lab.sweep_file.read_text(), "cluster": "pasted", "variants": ["a", "c"], "repeats": 2}
    planned = run_sweep(**form, dry_run=True, return_state=True)
    assert (planned.name, planned.message[:36], runs()) == ("Planned", "2 blocks a case: 4 trials in 2 jobs,", {})
    state = run_sweep(**form, overrides=["took=2"], return_state=True)
    assert (state.is_completed(), lab.ran(), runs()["test"].recorded) == (True, ["a 1", "a 2", "c 1", "c 2"], False)
    [table] = artifacts(state, "table")
    assert table.data.count('"value": 2.0') == 4


def test_the_command_line_finds_a_block_and_records_a_make_up_night(lab):
    lab.write()
    SlurmCluster.of(lab.loaded_cluster()).save("from-cli", overwrite=True)
    assert lab.json("run", str(lab.sweep_file), "--cluster", "from-cli", "--record")["recorded"]


def test_a_failed_trial_fails_the_flow_after_the_rest_is_published(lab):
    state = run_sweep(
        sweep(lab, "half", "[ $PERFSWEEP_VARIANT = a ] || { echo 'No module named x'; exit 1; }"), return_state=True
    )
    [shown] = artifacts(state, "markdown")
    assert (state.is_failed(), "| a | 1.000 |" in shown.data, "    No module named x" in shown.data) == (
        True,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("whose", "ending"),
    [
        ("child", ("PartlyCancelled", "1 cancelled, 1 done.\n\nfirst: cancelled.")),
        ("night", ("Cancelled", "2 cancelled.\n\nfirst: cancelled.\n\nsecond: cancelled.")),
    ],
)
def test_a_cancel_that_prefect_does_not_pass_on_is_still_heard(lab, whose, ending):
    def cancel():
        until(lambda: len(lab.ran()) == 2)
        with get_client(sync_client=True) as client:
            child = client.read_flow_run(runs()["first"].flow_run_id)
            night = client.read_task_run(child.parent_task_run_id).flow_run_id
            client.set_flow_run_state(child.id if whose == "child" else night, Cancelling(), force=True)
        if whose == "child":
            until(lambda: runs()["first"].finished_at)
            lab.touch("go")

    with ThreadPoolExecutor(1) as pool:
        pool.submit(copy_context().run, cancel)
        state = nightly([sweep(lab, "first", HOLD), sweep(lab, "second", HOLD)], return_state=True)
    assert (state.name, state.message, children(state)["first"].name) == (*ending, "Cancelled")
    assert not lab.queue()


def test_a_child_waits_for_a_server_that_is_away(lab, caplog):
    @flow
    def parent():
        away = {PREFECT_API_URL: f"http://127.0.0.1:{proxy.port}/api", PREFECT_CLIENT_MAX_RETRIES: 0}
        with root_flow_run() as root, temporary_settings(away):
            child = ChildRun(root, run_sweep, "1", "first", sweep=sweep(lab, "first"))
            until(lambda: "Prefect's server does not answer" in caplog.text)
            proxy.refuse(False)
            child.ended.wait()
            APILogWorker.drain_all(timeout=5)
            return child.error

    with Proxy(httpx.URL(PREFECT_API_URL.value()).port) as proxy:
        proxy.refuse(True)
        assert (parent(), lab.ran()) == (None, ["a 1", "b 1"])


def test_a_parent_that_ctrl_c_finds_waiting_lets_its_child_end(prefect_server):
    steps = []

    @flow
    def slow_to_end():
        with root_flow_run() as root:
            until(lambda: steps)
            time.sleep(0.2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            root.stop.wait()
            time.sleep(0.5)
            steps.append("the child ends")

    @flow
    def parent():
        with suppress(KeyboardInterrupt), root_flow_run() as root:
            child = ChildRun(root, slow_to_end, "1", "first")
            steps.append("the parent waits")
            child.ended.wait()
        steps.append("the parent ends")

    parent()
    assert steps == ["the parent waits", "the child ends", "the parent ends"]


def test_a_sweep_that_fails_after_it_was_cancelled_and_retried_fails_the_night(lab):
    def cancel():
        lab.first_job()
        with get_client(sync_client=True) as client:
            client.set_flow_run_state(runs()["first"].flow_run_id, Cancelling(), force=True)

    def night():
        with get_client(sync_client=True) as client:
            return run_flow(nightly, client.read_flow_run(flow_run.id), parameters, return_type="state")

    parameters = {"sweeps": [sweep(lab, "first", f"{HOLD}; exit 3")]}
    with get_client(sync_client=True) as client, ThreadPoolExecutor(1) as pool:
        flow_run = client.create_flow_run(nightly, parameters=parameters)
        pool.submit(copy_context().run, cancel)
        assert night().name == "PartlyCancelled"
    lab.touch("go")
    assert night().message.startswith("1 failed.\n\nfirst: Failed: ")


def test_a_nights_regressions_are_in_its_name_and_message_but_not_in_its_states_name(lab):
    source = sweep(lab, "first", variants={"a": {"took": "1.5"}}, repeats=3)
    with open_store() as store:
        Nights(store, now() - timedelta(days=20)).statuses(*[1] * 10, plan=load_plan(source))
    state = nightly([source], return_state=True)
    with get_client(sync_client=True) as client:
        assert re.match(r"night of \S+: 1 regression", client.read_flow_run(state.state_details.flow_run_id).name)
    assert (state.name, state.message[:46]) == ("Completed", "1 regression, 1 done.\n\nRegressed in first: a (")


def test_a_resume_says_why_it_runs_nothing_until_it_is_asked_to_retry_what_failed(lab):
    source = sweep(
        lab, "first", '[ $PERFSWEEP_VARIANT = a ] || cat "$LAB/data" || exit 1', repeats=3, params={"gpus": 32}
    )
    run_sweep(source, run_id="r", return_state=True)
    before = lab.ran()
    lab.touch("data")
    again = run_sweep(run_id="r", return_state=True)
    assert (again.message.splitlines()[0], lab.ran()) == (
        "Nothing was run again. To run the trials that failed, add --retry-failed.",
        before,
    )
    results = launch("", "", [], "r", retry_failed=True)
    [found] = results.comparisons
    assert (results.state, found.n, found.verdict, found.caveats) == ("done", 3, "slower", [])
    assert sum(each.retried for each in results.trials) == sum(line.startswith("b") for line in before)
    [compared] = lab.json("compare", f"{results.folder}/results.csv")["comparisons"]
    assert (compared["n"], compared["caveats"]) == (3, [])


def test_a_run_that_cannot_go_on_shows_its_error_and_its_finished_blocks(lab):
    lab.cluster["max_queued"] = 1
    away = 'echo "slurm_load_jobs error: Unable to contact slurm controller (connect failure)" >&2; exit 1'
    lab.wrap("sbatch", 'once || touch "$LAB/away"')
    lab.wrap("squeue", f'[ ! -e "$LAB/away" ] || {{ {away}; }}')
    lab.cluster["outage_wait"] = "1s"
    state = run_sweep(sweep(lab, "first", repeats=3), return_state=True)
    [shown] = artifacts(state, "markdown")
    assert (state.is_failed(), "| b | 1.500 | +50.0% |" in shown.data) == (True, True)
    assert "Unable to contact slurm controller" in shown.data


@pytest.mark.usefixtures("prefect_server")
def test_a_sweep_is_retired_from_the_form():
    with open_store() as store:
        Nights(store, now() - timedelta(days=20))(1)
        assert accept(retire="other", return_state=True).is_failed()
        assert accept(retire="s", return_state=True).message.startswith("Retired until the next run: s on c.")
        assert morning(store) == []


def test_retry_takes_a_mended_file_when_nothing_was_measured(lab):
    def attempt():
        with get_client(sync_client=True) as client:
            return run_flow(run_sweep, client.read_flow_run(flow_run.id), parameters, return_type="state")

    parameters = {"sweep": sweep(lab, "first", "cat /no/such/data || exit 1")}
    with get_client(sync_client=True) as client:
        flow_run = client.create_flow_run(run_sweep, parameters=parameters)
    assert attempt().is_failed()
    sweep(lab, "first")
    state = attempt()
    assert (state.is_completed(), "so it began anew" in state.message) == (True, True)
    sweep(lab, "first", "exit 1")
    state = attempt()
    assert (state.is_completed(), "but it went on as it began" in state.message) == (True, True)
