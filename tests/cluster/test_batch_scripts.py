"""A user's batch script, configs and working tree on the sandbox."""

import json
import os
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from lab import TOOK, endings, without_prefect
from manual import write_its_files
from projects import commit, state_of, write

from perfsweep.engine.opening import DriveOptions
from perfsweep.slurm.header import BadHeader, read_header
from perfsweep.slurm.options import directive

ROOT = Path(__file__).parents[2]
WORDS = st.text("ab &#'\"\\=$", min_size=1, max_size=5)
OPTIONS = {
    ("--nodes", "-N", "--nodes"): st.sampled_from(["1", "2"]),
    ("--ntasks-per-node", "--tasks-per-node", "--ntasks-per-no"): st.sampled_from(["1", "3"]),
    ("--time", "-t"): st.sampled_from(["5", "1:00:00", "2-3"]),
    ("--gres",): st.sampled_from(["gpu:4", "gpu:v100:2"]),
    ("--job-name", "-J", "--job"): WORDS,
    ("--comment", "--comm"): WORDS,
    ("--constraint", "-C"): WORDS,
    ("--exclusive", "--exclusive=user", "-O", "-Ok", "--no-kill", "--requeue"): st.none(),
}


@st.composite
def directives(draw):
    names = draw(st.sampled_from([*OPTIONS]))
    name, value = draw(st.sampled_from(names)), draw(OPTIONS[names])
    if value is None:
        return name
    escaped = re.sub(r"""(["'\\])""", r"\\\1", value)
    # Slurm 22.05 takes no backslash before a space, and later versions do.
    bare = escaped.replace(" ", "").replace("#", r"\#") or "a"
    value = draw(st.sampled_from([f'"{escaped}"', f"'{escaped}'", bare]))
    return name + draw(st.sampled_from([" ", "\t", "=" if name.startswith("--") else ""])) + value


STARTS = st.sampled_from([*["#SBATCH "] * 6, "#SBATCH\t", "#SBATCH", "# SBATCH ", " #SBATCH ", "##SBATCH ", "#sbatch "])
ENDS = st.sampled_from(["", "", "  ", " # it's -N 4", "#x"])
LINES = st.tuples(STARTS, st.lists(directives(), min_size=1, max_size=2).map(" ".join), ENDS).map("".join)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(st.lists(LINES | st.sampled_from(["", "  # a comment", "\t", "set -e"]), min_size=1, max_size=6))
def test_a_header_is_read_as_sbatch_reads_it(sandbox, tmp_path, lines):
    def as_sbatch_reads(lines):
        (tmp_path / "job.sh").write_text("\n".join(["#!/bin/bash", *lines, "true\n"]))
        command = 'sbatch --verbose --test-only "$0" 2>&1 || true'
        said = sandbox.slurm("bash", "-c", command, str(tmp_path / "job.sh"))
        defined = re.search(r"(?s)defined options\n(.*)end of defined options", said)
        return defined and defined[1]

    try:
        ours = [directive(each.name, each.value or "") for each in read_header("\n".join(lines))]
    except BadHeader:
        assert not as_sbatch_reads(lines)
    else:
        assert as_sbatch_reads(lines) == as_sbatch_reads(ours) is not None


@pytest.fixture
def project(login):
    (login.folder / "project").mkdir()
    login.loaded_cluster()
    return login.folder / "project"


def run(login, folder, workload, **keys):
    sweep = {"name": "own", "cluster": str(login.cluster_file), "workload": workload, "repeats": 1, "measure": TOOK}
    (folder / "sweep.yaml").write_text(yaml.safe_dump(sweep | keys, sort_keys=False))
    return without_prefect(folder / "sweep.yaml", DriveOptions())


def test_a_script_runs_as_sbatch_would_run_it(login, project):
    script = """\
        #!/bin/bash -u
        #SBATCH -N 2 --tasks-per-node 3
        #SBATCH --gres=gpu:2 -t 5 -J mine -o logs/%j.out --array=4-7
        [ ! -e checkpoint ] && touch checkpoint logs/x && [ "$PWD" = "$SLURM_SUBMIT_DIR" ] || exit
        [[ $- == *u* && $(git rev-parse HEAD) == "$PERFSWEEP_COMMIT" ]] || exit
        echo "$(srun echo task | wc -l) $GPUS $SLURM_ARRAY_TASK_ID $# $2|$(./tool)" >>"$LAB/ledger"
        cmp conf/job.json "$PERFSWEEP_CONFIG" && cat ../shared.txt >>"$LAB/ledger" || exit
        sed -n 's/.*"took": /took /p' conf/job.json
    """
    files = {"run/train.slurm": script, "run/conf/job.json": '{"step": {"took": 9.5}}', "run/tool": "echo committed"}
    commit(project, files | {"shared.txt.j2": "{{ step.took * 2 }}\n"})
    write(project, {"run/tool": "#!/bin/sh\necho edited"})
    (project / "run/tool").chmod(0o755)
    workload = {"file": "train.slurm", "repo": ".", "configs": ["conf/job.json", "../shared.txt.j2"]}
    workload |= {"args": ["-x", "it's $(pwd) {{ step.took }}"]}
    results = run(login, project / "run", workload, variants={"step.took": [1, 2]})
    assert [each.value for each in results.trials] == [1, 2]
    assert login.lines("ledger") == ["6 4 4 2 it's $(pwd) 1|edited", "2", "6 4 4 2 it's $(pwd) 2|edited", "4"]
    kept = sorted(Path(results.folder).glob("jobs/*/*/configs/1-job.json"))
    assert [json.loads(each.read_text()) for each in kept] == [{"step": {"took": 1.0}}, {"step": {"took": 2.0}}]
    report = Path(results.folder, "report.html").read_text()
    assert re.search(r"How the configs differ.*- step.took: 1.0\n\+ step.took: 2.0", report, re.S)


def test_the_working_tree_meets_a_branch_and_only_what_is_new_travels(login, project):
    files = {"train.slurm": "#!/bin/bash\n#SBATCH -t 5\necho took $(cat code)$(cut -c4- job.yaml)\n"}
    head = commit(project, files | {"code": "1", "job.yaml": "a: 1", "data": os.urandom(1 << 20).hex()})
    write(project, {"code": "2", "job.yaml": "a: 2", ".git/info/exclude": "sweep.yaml"})
    before = state_of(project)
    workload = {"file": "train.slurm", "repo": ".", "configs": ["job.yaml"]}
    results = run(login, project, workload, variants={"ref": ["main", "working-tree"]})
    assert [each.value for each in results.trials] == [11, 22]
    assert results.commits["main"] == head != results.commits["working-tree"]
    assert before.items() <= state_of(project).items()
    first, second = sorted(each.stat().st_size for each in login.folder.glob("work/repos/*/objects/pack/*.pack"))
    assert first < 1_000 < 1 << 20 < second


def test_a_folder_on_the_cluster_keeps_its_own_config(login, project):
    theirs = login.folder / "on the cluster"
    write(theirs, {"conf/job.yaml": "took: 7\n", "conf/other": "5", "train": "echo took $(cut -c7- conf/job.yaml)"})
    write(project, {"conf/job.yaml": "took: 9\n", "train.slurm": "#!/bin/sh\n[ -s conf/other ] && sh train\n"})
    before = state_of(theirs)
    workload = {"file": "train.slurm", "dir": str(theirs), "configs": ["conf/job.yaml"]}
    results = run(login, project, workload, variants={"took": [1, 2]})
    assert [each.value for each in results.trials] == [1, 2]
    assert state_of(theirs) == before
    assert any(f"All trials share {theirs}" in note for note in results.notes)


def test_a_folder_that_the_cluster_lacks_is_named(login, project):
    results = run(login, project, {"script": "echo took 1", "dir": "/no/such"})
    assert endings(results) == ["exit_code"]
    assert "no folder /no/such. Check workload.dir" in " ".join(results.trials[0].evidence)


def test_the_readmes_script_goes_to_a_verdict_with_no_sweep_file(lab, project):
    readme = (ROOT / "README.md").read_text()
    [line] = re.findall(r"(?m)^perfsweep (run train\.slurm .*)", readme)
    program = """\
        grep -q 'compile = true' "$1" && ms=80 || ms=100
        [ "$SLURM_PROCID" != 0 ] || for step in {1..60}; do
          echo " iteration $step/ 100000 | elapsed time per iteration (ms): $ms.$PERFSWEEP_BLOCK | lm loss: 2.0 |"
        done
        sleep 600
    """
    write_its_files(project)
    write(project, {"train.py": program, "clusters/example.yaml": yaml.safe_dump(lab.cluster)})
    write(lab.folder, {"bin/python": '#!/bin/sh\nexec bash "$@"\n'})
    (lab.folder / "bin/python").chmod(0o755)
    done = lab.cli(*line.split(), "--json", cwd=project)
    assert done.returncode == 0, done.stderr
    assert [each["variant"] for each in json.loads(done.stdout)["choices"]] == ["training.compile=true"]
