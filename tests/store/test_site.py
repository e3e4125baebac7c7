"""The results site, as `perfsweep site` serves it."""

import json
import re
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import httpx
import pytest
from starlette.testclient import TestClient
from stored import Nights, finished, keep, large, plan_of

from perfsweep import home
from perfsweep.plan.several import Plans
from perfsweep.report import files
from perfsweep.site import forms
from perfsweep.site.app import create_site
from perfsweep.store.database import open_store
from perfsweep.store.snapshot import new_parent
from perfsweep.store.tables import Phase, now

PASSWORD = "admin:s3cret"
MARKUP = "<script>alert(1)</script>"


def small(run_id="r", name="s", at=None):
    plan = plan_of(name=name, variants={"on": {}, MARKUP: {}})
    return finished(
        plan, lambda case, variant, block: (1 if variant == "on" else 0.9) + block / 999, run_id=run_id, at=at
    )


def write_log(run_id, job, trial, text):
    (file := home.run_folder(run_id) / "jobs" / job / trial / "log").parent.mkdir(parents=True)
    file.write_bytes(text)
    return file


@pytest.fixture
def site():
    client = TestClient(create_site(PASSWORD))
    client.auth = ("admin", "s3cret")
    return client


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_every_address_needs_the_password_however_it_is_typed(site):
    keep(small())
    for path in ("/", "/history", "/runs/r/", "/runs/r/results.csv", "/runs/r/jobs/j1/1/log", "/other"):
        for wrong in (None, ("admin", ""), ("", ""), ("other", "s3cret"), ("admin", "s3cr\u00e9t")):
            reply = site.get(path, auth=wrong)
            assert (reply.status_code, reply.headers["WWW-Authenticate"][:6]) == (401, "Basic ")
    assert site.get("/", auth=None, headers={"Authorization": "Basic %%"}).status_code == 401
    assert {site.get("/", auth=each).status_code for each in (("", PASSWORD), ("me", PASSWORD), (PASSWORD, ""))} == {
        200
    }
    assert {site.request(method, "/runs/r/").status_code for method in ("POST", "PUT", "DELETE")} == {405}


def test_every_link_leads_to_a_page_and_the_files_are_the_runs_own(site):
    keep(large(), small())
    write_log("r", "j1", "1", b"one")
    with open_store() as store:
        Nights(store, now() - timedelta(days=20)).statuses(*[1] * 7, 1.3, 1)
        results = files.write(store.find("r"))
    waiting, seen = [httpx.URL("http://testserver/")], set()
    while waiting:
        address = waiting.pop().copy_with(fragment=None)
        # A form is a page of Prefect's.
        if address not in seen and not address.path.startswith("/forms/"):
            seen.add(address)
            reply = site.get(address)
            assert (address, reply.status_code, MARKUP in reply.text and "html" in reply.headers["Content-Type"]) == (
                address,
                200,
                False,
            )
            waiting += [address.join(each.replace("&amp;", "&")) for each in re.findall(r'href="([^"]*)"', reply.text)]
    assert {"/history", "/runs/n8/", "/runs/large/results.csv", "/runs/r/jobs/j1/1/log"} <= {each.path for each in seen}
    for name in ("results.csv", "results.json", "report.html"):
        assert site.get(f"/runs/r/{name}").content == Path(results.folder, name).read_bytes()


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_log_is_text_and_nothing_outside_the_runs_folders_is_served(site, tmp_path):
    keep(small())
    write_log("r", "j1", "1", MARKUP.encode() + b"\xff")
    reply = site.get("/runs/r/jobs/j1/1/log")
    assert (reply.content, reply.headers["X-Content-Type-Options"]) == (MARKUP.encode() + b"\xff", "nosniff")
    assert reply.headers["Content-Type"].startswith("text/plain")
    (outside := tmp_path / "outside").write_text("private")
    (link := write_log("r", "j2", "1", b"")).unlink()
    link.symlink_to(outside)
    (home.run_folder("r") / "resolved.yaml").write_text("private")
    for path in ("jobs/j2/1/log", "jobs/j3/1/log", "jobs/%2e%2e/%2e%2e/log", "resolved.yaml", "..%2f..%2fperfsweep.db"):
        reply = site.get(f"/runs/r/{path}")
        assert (path, reply.status_code, "private" in reply.text) == (path, 404, False)
    assert [site.get(f"/runs/{each}/").status_code for each in ("absent", "%00", "%3Cb%3E")] == [404] * 3


def test_the_list_is_searched_and_paged_with_the_newest_first(site):
    def ids(**query):
        return re.findall(r'href="runs/([^/]*)/', site.get("/", params=query).text)

    keep(*(small(f"r{at}", "Llama 5%" if at % 10 else "other", now() + timedelta(minutes=at)) for at in range(30)))
    assert (ids()[:2], ids(page=2), ids(page=9)) == (["r29", "r28"], ["r4", "r3", "r2", "r1", "r0"], [])
    assert (ids(q="OTHER c"), len(ids(q="5%", page="x")), ids(q="_")) == (["r20", "r10", "r0"], 25, [])


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_running_report_shows_its_jobs_and_reloads_itself(site):
    run = small()
    run.finished_at, run.lease_holder, run.lease_expires_at = None, "elsewhere 1 1", now() + timedelta(hours=1)
    run.jobs[2].phase, run.jobs[2].slurm_state, run.jobs[2].reason = Phase.QUEUED, "PENDING", "Priority"
    keep(run, small("ended"))
    report = site.get("/runs/r")
    assert ("Blocks: 1 pending, 2 done." in report.text, "pending (Priority)" in report.text) == (True, True)
    assert "still on the cluster" in site.get("/runs/r/jobs/j3/1/log").text
    assert ["Refresh" in site.get(path).headers for path in ("/", "/runs/r/", "/runs/ended/")] == [True, True, False]


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_it_runs_alone_on_loopback_with_the_password_of_serve(monkeypatch):
    monkeypatch.delenv("PREFECT_API_AUTH_STRING", raising=False)
    keep(small())
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("perfsweep"), "site", f"--port={port}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(f"http://127.0.0.1:{port}/" in line for line in process.stdout)
            auth = tuple((home.home() / "password").read_text().strip().split(":"))
            address = f"http://127.0.0.1:{port}/runs/r/results.json"
            assert httpx.get(address, trust_env=False).status_code == 401
            assert json.loads(httpx.get(address, auth=auth, trust_env=False).text)["choices"][0]["variant"] == MARKUP
            second = subprocess.run(command, capture_output=True, text=True, check=False)
            assert (second.returncode, "Give another --port" in second.stderr) == (2, True)
        finally:
            process.terminate()


def test_a_parent_is_listed_once_links_to_its_childrens_logs_and_can_be_compared(site):
    parts = [plan_of({"name": name}, variants={"on": {"x": "1"}, "off": {"x": "2"}}) for name in ("eos", "lyris")]
    parent = new_parent("p", Plans(parts[0].sweep, parts))
    for child, plan in zip(parent.children, parts, strict=True):
        finished(plan, lambda _, name, block: len(name) + block / 999, run=child)
    keep(parent)
    write_log("p.lyris", "j1", "1", b"one")
    assert re.findall(r'href="runs/([^"]+)/"', site.get("/").text) == ["p"]
    assert 'href="../p.lyris/jobs/j1/1/log"' in site.get("/runs/p/").text
    assert site.get("/runs/p/export.csv").text.count("\n") == 13
    assert "cluster eos → lyris" in site.get("/diff?old=p.eos&new=p.lyris").text
    assert site.get("/diff?old=p&new=absent").status_code == 404


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_run_leads_to_its_diff_which_takes_the_start_of_an_id_and_shows_the_script(site):
    def run(run_id, flag, days):
        plan = plan_of(workload={"script": f"cd /w\ntrain {flag}\n"})
        return finished(plan, lambda *_: 1, run_id=run_id, at=now() - timedelta(days=days))

    keep(run("first-1", "--fast --token abc123DEF456", 2), run("second-2", MARKUP, 1))
    assert 'href="../../diff?new=second-2"' in site.get("/runs/second-2/").text
    assert 'href="diff?old=first-1&amp;new=second-2"' in site.get("/diff?new=second-2").text
    page = site.get("/diff?old=fir&new=last").text
    assert ('"removed">-train --fast' in page, '"added">+train &lt;script' in page, "abc123" in page) == (
        True,
        True,
        False,
    )
    lost = site.get("/diff?old=third&new=last")
    assert (lost.status_code, "There is no run" in lost.text, 'value="third"' in lost.text) == (404, True, True)


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_every_failed_trial_has_its_case_and_a_link_to_its_log(site):
    keep(run := finished(plan_of(matrix={"size": ["s", "m"]}, repeats=2), lambda *_: "KeyError"))
    for trial in run.trials:
        write_log("r", *trial.path.split("/"), b"KeyError")
    failures = site.get("/runs/r/").text.partition('id="failures"')[2].partition("</section>")[0]
    assert "4 trials in size=s and size=m" in failures
    assert re.findall(r'/log">([^<]*)', failures) == [f"size={size}, block {at}" for size in "sm" for at in (1, 2)]


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_form_is_reached_once_the_project_has_been_deployed(site):
    def follow(name):
        return site.get(f"/forms/{name}", params={"parameters": '{"run":"a b"}'}, follow_redirects=False)

    assert "perfsweep deploy" in follow("extend").text
    forms.save("http://127.0.0.1:4200", {"extend": "123"})
    form = "http://127.0.0.1:4200/v2/deployments/deployment/123/run?parameters=%7B%22run%22%3A%22a%20b%22%7D"
    assert (follow("extend").headers["location"], follow("other").status_code) == (form, 404)
