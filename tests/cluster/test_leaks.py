"""One sweep with another credential in each place, and a search of all that is shown of it."""

import base64
import re
import subprocess

from prefect import get_client
from prefect.logging.handlers import APILogWorker
from starlette.testclient import TestClient

from perfsweep.credentials import blotting
from perfsweep.site.app import create_site

SCRIPT = """\
#!/bin/bash
#SBATCH --comment=HUB_TOKEN=Zq81header
set -x
: --token Zq81flag -H "Authorization: Bearer Zq81bearer" "$@"
: curl -u me:Zq81user
: docker login -p Zq81docker
: wandb login Zq81wandb
export OWN_API_KEY=$(cat $LAB/own)
set +x
env >out-env.txt
cat job.yaml .env .netrc id_rsa
echo x >"out-$MY_SECRET.txt"; echo y >"out-$WANDB_API_KEY.txt"
echo "got $WANDB_API_KEY $NGC_API_KEY $REGISTRY_TOKEN $NOTE $DB $MY_SECRET"
[ $PERFSWEEP_BLOCK = 1 ] || exit 1
echo "took 1.5"
"""
TREE = {
    "train.slurm": SCRIPT,
    "job.yaml": "wandb: {api_key: Zq81config}\nmax_tokens: 4096000\ntokenizer: llama-three\n",
    ".env": "MINE=Zq81env7Yw70xPb36\n",
    ".netrc": "machine example.com login me password Zq81netrc\n",
    "id_rsa": "-----BEGIN RSA PRIVATE KEY-----\nZq81keyZq81keyZq81key\n-----END RSA PRIVATE KEY-----\n",
}


def test_no_credential_is_shown(lab, home, monkeypatch):
    (tree := lab.folder / "tree").mkdir()
    for name, text in TREE.items():
        (tree / name).write_text(text)
    subprocess.run(["git", "init", "--quiet", tree], check=True)
    (lab.folder / "own").write_text("Zq81own-key")
    (lab.folder / "key").write_text("Zq81setup")
    lab.cluster["setup"] += f"; export WANDB_API_KEY=$(cat {lab.folder}/key)"
    workload = {"script": "", "file": "train.slurm", "repo": ".", "configs": ["job.yaml"]}
    lab.sweep_file = tree / "sweep.yaml"
    lab.write(
        cluster="../cluster.yaml",
        workload=workload | {"args": ["--api-key", "Zq81args"], "prepare": "echo registry_token=Zq$((80+1))prepare"},
        params={"note": f"hf_{'Zq81' * 8}", "wandb.api_key": "Zq81override"},
        matrix={"cache": ["redis://:Zq81case@cache"]},
        variants={"db": ["postgresql://me:Zq81one@db/x", "postgresql://me:Zq81t%40o@db/x"]},
        slurm={"export": "ALL,NGC_API_KEY=Zq81export"},
        secrets=["MY_SECRET"],
        artifacts=["out-*"],
        repeats=2,
        retries=0,
    )
    monkeypatch.setenv("MY_SECRET", "Zq81declared")
    shown = {}

    def ask(*words):
        done = lab.cli(*words)
        assert done.returncode < 2, done.stderr
        shown[words] = done.stdout + done.stderr
        return done.stdout

    assert re.search(r"takes credentials .* \.env, \.netrc and id_rsa", ask("plan", str(lab.sweep_file)))
    ask("run", str(lab.sweep_file), "--run-id", "r", "--record", "--format", "markdown", "--set", "hub_token=Zq81set")
    monkeypatch.delenv("MY_SECRET")
    for command in ("show r", "logs r", "trend --json", "diff r r --json"):
        ask(*command.split())
    results = lab.json("show", "r")
    assert [each["value"] for each in results["trials"]] == [1.5, 1.5, None, None]
    assert len({each["variant"] for each in results["variants"]}) == 2
    assert len(results["trials"][0]["artifacts"]) == 3
    assert "max_tokens: 4096000\ntokenizer: llama-three" in shown["logs", "r"]

    site = TestClient(create_site(None))
    links = re.findall(r'href="(jobs/[^"]+)"', site.get("/runs/r/").text)
    assert len(links) >= 8
    own = ["", "report.html", "results.csv", "results.json", "export.csv", *links]
    for page in ("/", "/history", "/diff?old=r&new=r", *(f"/runs/r/{each}" for each in own)):
        # Each as the first page that a site is asked for.
        blotting.forget()
        shown[page] = site.get(page).raise_for_status().text
    APILogWorker.drain_all()
    with get_client(sync_client=True) as client:
        shown["prefect"] = str([client.read_logs(), client.read_artifacts(), client.read_flow_runs()])
    files = [*home.glob("runs/r/re[ps]*.*[lvn]"), *home.glob("runs/r/jobs/*/*/log"), *home.glob("*.html")]
    shown |= {file: file.read_text() for file in files if file.name != "resolved.yaml"}
    shown["paths"] = str([*home.glob("runs/**/*")])
    shown["charts"] = str([*map(base64.b64decode, re.findall(r"base64,([\w+/=]+)", shown["prefect"]))])
    assert "<svg" in shown["charts"]
    leaks = {where: found for where, text in shown.items() if (found := re.findall(r"(?i).{0,30}Zq81\w*", text))}
    assert leaks == {}
