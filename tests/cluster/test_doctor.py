import json
import os
import re

import pytest

from perfsweep.admin.affinity import Task, why_starved
from perfsweep.admin.doctor import examine
from perfsweep.sandbox.cluster import running

LINKS = ["ssh", "shell", "slurm", "accounting", "partition", "account", "work folder", "test job"]


def test_a_healthy_cluster_passes_every_link_and_is_left_clean(login):
    login.loaded_cluster()
    done = login.cli("doctor", str(login.cluster_file), "--json")
    checks = json.loads(done.stdout)["checks"]
    assert (done.returncode, [(check["name"], check["status"]) for check in checks]) == (0, [(n, "ok") for n in LINKS])
    assert checks[2]["detail"] == login.sandbox.slurm("sbatch", "--version").strip()
    assert re.search(r"ran 8 tasks on n\d, with 8 GPUs and 16 CPUs", checks[-1]["detail"])
    assert (list((login.folder / "work").iterdir()), login.queue()) == ([], [])


@pytest.mark.parametrize(
    ("keys", "link", "cure"),
    [
        ({"known_hosts": "/dev/null"}, "ssh", "Connect once with ssh"),
        ({"user": "sshd"}, "ssh", "Check `user` and `key_file`"),
        ({"setup": "PATH=/nowhere"}, "shell", "lacks tar, gzip"),
        ({"setup": "modul load slurm; sbatch() { return 127; }"}, "slurm", "modul: command not found"),
        ({"slurm": {"partition": "shrot"}}, "partition", "Did you mean `short`?"),
        ({"slurm": {"constraint": "b200"}}, "account", "Invalid feature specification"),
        ({"workdir": "/dev/null/work"}, "work folder", "a `workdir` that you can write to"),
    ],
)
def test_the_first_link_that_fails_is_the_last_and_has_its_cure(login, keys, link, cure):
    login.cluster |= keys
    checks = list(examine(login.loaded_cluster(), 60))
    assert ([check.name for check in checks], checks[-1].status) == (LINKS[: LINKS.index(link) + 1], "failed")
    assert cure in checks[-1].detail


def test_the_test_job_runs_in_the_image_and_an_sacct_that_only_complains_is_noticed(login):
    login.cluster["params"] = {"image": "/absent.sqsh"}
    login.wrap("sacct", "echo 'sacct: error: Problem talking to the database: Connection refused' >&2; exit 0")
    said = "slurmstepd: error: pyxis:     [ERROR] No such file or directory: ${1#*=}"
    login.wrap("srun", f'echo "{said}"; echo "slurmstepd: error: Failed to invoke spank plugin stack"; exit 1')
    checks = {each.name: each for each in examine(login.loaded_cluster(), 60) if each.status != "ok"}
    assert [(name, each.status) for name, each in checks.items()] == [("accounting", "warning"), ("test job", "failed")]
    assert "[ERROR] No such file or directory: /absent.sqsh" in checks["test job"].detail


@pytest.mark.parametrize(
    ("tasks", "cpus", "job_cpus", "threads_per_core", "cure"),
    [
        (1, 1, 56, 1, "--cpus-per-task=56"),
        (8, 2, 112, 2, "--cpus-per-task=14"),
        (4, 2, 100, 2, "--cpus-per-task=24"),
        (1, 56, 112, 2, None),
        (8, 7, 56, 1, None),
        (8, 1, 8, 1, None),
        (1, 0, 56, 1, None),
        (0, 0, 56, 1, None),
    ],
)
def test_a_task_is_starved_on_one_core_of_a_job_that_has_many(tasks, cpus, job_cpus, threads_per_core, cure):
    why = why_starved([Task("n1", "doctor", cpus)] * tasks, job_cpus, threads_per_core)
    assert cure in why if cure else not why


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core is all that this machine has")
def test_a_site_that_binds_a_task_to_one_core_is_a_warning_and_the_cure_works(make_lab):
    with running(accounting=False, slurm_conf="TaskPlugin=task/affinity\nTaskPluginParam=threads") as sandbox:
        lab = make_lab(sandbox)
        lab.cluster["slurm"] = {"mincpus": 16}
        *_, starved = examine(lab.loaded_cluster(), 60)
        assert (starved.status, "could use only 1 of the job's" in starved.detail) == ("warning", True), starved.detail
        lab.cluster["setup"] += "\n" + re.search(r"`(export .*?)`", starved.detail)[1]
        *_, cured = examine(lab.loaded_cluster(), 60)
        assert (cured.status, "ran 1 task" in cured.detail) == ("ok", True), cured.detail


def test_a_work_folder_that_the_nodes_do_not_see(login):
    login.cluster["file_wait"] = "1s"
    login.wrap("sbatch", "[ $1 != --parsable ] || { sed 's|^cd /|cd /nowhere/|' job.sh | real -o /dev/null; exit; }")
    login.loaded_cluster()
    done = login.cli("doctor", str(login.cluster_file))
    assert (done.returncode, "a `workdir` that the compute nodes share" in done.stdout) == (3, True)


def test_what_does_not_stop_a_sweep_is_a_warning(make_lab):
    with running(accounting=False) as sandbox:
        lab = make_lab(sandbox)
        lab.cluster |= {"gpus_per_node": 4, "slurm": {"begin": "now+1hour"}}
        warnings = {each.name: each.detail for each in examine(lab.loaded_cluster(), 0) if each.status != "ok"}
        assert lab.queue() == []
    assert list(warnings) == ["accounting", "partition", "test job"]
    assert "set `gpus_per_node: 8`" in warnings["partition"]
