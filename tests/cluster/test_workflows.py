"""The shell steps of the example workflows, run as their services would run them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from lab import PERFSWEEP
from nvidia import commit

from perfsweep.sweep.values import read_time_limit

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/pull-request"
TRAIN = 'echo " iteration 1/ 1 | elapsed time per iteration (ms): {}.$PERFSWEEP_BLOCK |"\n'
#: For gh and curl: notes the arguments, and the file that the last or the one after `body@` names.
POST = """#!/bin/bash
echo "$*" >"$LAB/posted"
for each; do [ ! -f "${each#body@}" ] || cat "${each#body@}"; done >>"$LAB/posted"
"""


@pytest.mark.parametrize(("name", "schema"), [("github", "github-workflows"), ("gitlab", "gitlab-ci")])
def test_a_workflow_keeps_to_its_services_schema(name, schema):
    lint = [Path(sys.executable).with_name("check-jsonschema"), f"--builtin-schema=vendor.{schema}"]
    assert subprocess.run([*lint, EXAMPLES / f"{name}.yml"], check=False).returncode == 0


def steps_of(name):
    workflow = yaml.safe_load((EXAMPLES / f"{name}.yml").read_text())
    if name == "github":
        return [each["run"] for each in workflow["jobs"]["compare"]["steps"] if "run" in each]
    return ["\n".join(workflow["perfsweep"][part]) for part in ("script", "after_script")]


@pytest.mark.parametrize(("name", "milliseconds", "statuses"), [("github", 120, [5, 0, 0]), ("gitlab", 80, [0, 0])])
def test_a_workflow_gates_on_the_branch_and_posts_the_result(lab, name, milliseconds, statuses):
    for program, text in (("gh", POST), ("curl", POST), ("python", '#!/bin/sh\n[ "$SLURM_PROCID" != 0 ] || sh "$1"\n')):
        (lab.folder / "bin" / program).write_text(text)
        (lab.folder / "bin" / program).chmod(0o755)
    repo = lab.folder / "trainer.git"
    lab.cluster["setup"] += (
        f"\nexport GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.{lab.folder}/.insteadOf GIT_CONFIG_VALUE_0=https://github.com/me/"
    )
    project = {
        "sweeps/pull-request.yaml": (ROOT / "sweeps/pull-request.yaml").read_text(),
        "clusters/example.yaml": yaml.safe_dump(lab.cluster),
    }
    base = commit(repo, project | {"train.py": TRAIN.format(100)})
    head = commit(repo, {"train.py": TRAIN.format(milliseconds)}, "change")
    subprocess.run(["git", "clone", "--quiet", "--branch=main", repo, lab.folder / "checkout"], check=True)
    env = os.environ | {
        "PATH": f"{lab.folder}/bin:{Path(PERFSWEEP).parent}:{os.environ['PATH']}",
        "LAB": str(lab.folder),
    }
    env |= {"BASE_SHA": base, "HEAD_SHA": head, "NUMBER": "7", "RUN_ID": "pr-1-1", "GITHUB_REPOSITORY": "me/trainer"}
    env |= {"RUNNER_TEMP": str(lab.folder), "GITHUB_STEP_SUMMARY": str(lab.folder / "summary")}
    env |= {
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": base,
        "CI_COMMIT_SHA": head,
        "CI_JOB_ID": "1",
        "CI_MERGE_REQUEST_IID": "7",
    }
    ended = [
        subprocess.run(["bash", "-ec", step], cwd=lab.folder / "checkout", env=env, check=False)
        for step in steps_of(name)
    ]
    posted = (lab.folder / "posted").read_text()
    assert [each.returncode for each in ended] == statuses
    assert ("Keep main: branch is 20.0% slower" if name == "github" else "Use branch, which is 20.0% faster") in posted
    assert [each[:12] in posted for each in (base, head)] == [True, True]


def test_each_workflow_leaves_time_to_cancel_its_jobs():
    gitlab, github = (
        yaml.safe_load((ROOT / f"examples/pull-request/{name}.yml").read_text()) for name in ("gitlab", "github")
    )
    job = gitlab["perfsweep"]
    stages = (read_time_limit(job["variables"][f"RUNNER_{name}_TIMEOUT"]) for name in ("SCRIPT", "AFTER_SCRIPT"))
    assert sum(stages) < read_time_limit(job["timeout"])
    [job] = github["jobs"].values()
    [step] = [each for each in job["steps"] if "perfsweep run" in each.get("run", "")]
    assert step["timeout-minutes"] < job["timeout-minutes"]
