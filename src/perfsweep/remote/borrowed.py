"""Running a job's script as a step of an allocation that the user already holds."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from perfsweep.bash import exports
from perfsweep.slurm.queue import fold_nodes, on_cluster
from perfsweep.slurm.records import Record, read_records, show_job
from perfsweep.slurm.times import read_time, write_time
from perfsweep.store.tables import Job

#: The options that sbatch hands to a script's sruns, each as a variable named after it.
_INHERITED = (
    "ntasks", "ntasks-per-node", "ntasks-per-core", "ntasks-per-socket", "ntasks-per-gpu", "cpus-per-task",
    "cpus-per-gpu", "gpus", "gpus-per-node", "gpus-per-task", "gpu-bind", "threads-per-core", "distribution",
)  # fmt: skip
_FORGET = """for perfsweep_name in ${{!SLURM_@}} ${{!SRUN_@}} ${{!PMI_@}} ${{!PMIX_@}}; do
  case $perfsweep_name in
    SLURM_CONF* | SLURM_CLUSTER* | SLURM_WORKING_CLUSTER | SLURM_JWT{kept}) ;;
    *) unset "$perfsweep_name" ;;
  esac
done"""
_OF_A_BATCH_SCRIPT = " | SLURM_JOB_* | SLURM_JOBID | SLURM_*_ON_NODE | SLURM_SUBMIT_* | SLURM_TOPOLOGY_*"


@dataclass(frozen=True)
class Held:
    """What Slurm says of an allocation."""

    record: Record
    is_own: bool
    #: None when it has no limit.
    seconds_left: int | None


def show(job_id: str, cluster: str) -> str:
    times = f"squeue{on_cluster(cluster)} --noheader --states=all --jobs={int(job_id)} --format='held %U %L'"
    return f'echo "user $(id -u)" && {times} && {show_job(job_id, cluster)}'


def read_held(text: str) -> Held | None:
    user, held = re.search(r"(?m)^user (\d+)$", text), re.search(r"(?m)^held (\d+) (\S+)$", text)
    if not (user and held and (records := read_records(text))):
        return None
    return Held(records[0], user[1] == held[1], 0 if held[2] == "INVALID" else read_time(held[2]))


def _gres(job: Job) -> str:
    return f"gpu:{-(-job.gpus // job.node_count)}" if job.gpus else ""


def batch_environment(options: Mapping[str, str], job: Job) -> str:
    """A step's variables describe the step, so the script's own srun would start one task, and on any node."""
    nodes, count = fold_nodes(job.nodes), str(job.node_count)
    variables = {"JOB_NODELIST": nodes, "NODELIST": nodes, "JOB_NUM_NODES": count, "NNODES": count}
    variables |= {"JOB_NAME": job.name, "OVERLAP": "1", "PROCID": "0", "LOCALID": "0", "NODEID": "0"}
    variables |= {name.upper().replace("-", "_"): options[name] for name in _INHERITED if name in options}
    if options.get("ntasks-per-node", "").isdecimal():
        variables.setdefault("NTASKS", str(int(options["ntasks-per-node"]) * job.node_count))
    if "NTASKS" in variables:
        variables["NPROCS"] = variables["NTASKS"]
    if "gres" in options:
        variables["GRES"] = options["gres"]
    lines = exports({f"SLURM_{name}": value for name, value in variables.items()})
    ours = shlex.quote("\n".join(job.nodes))
    every = '$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%N)'
    others = f'$(scontrol show hostnames "{every}" | grep -vxF -- {ours} | paste -sd,)'
    return f"export PERFSWEEP_OTHER_NODES={others}\n{_FORGET.format(kept=_OF_A_BATCH_SCRIPT)}\n{lines}"


def start(job: Job, allocation: str, *, asks_for_gpus: bool) -> str:
    """In the job's folder. Like sbatch it prints the job's id, but only once the script has claimed the folder.

    srun must outlive this command, and is called once for a folder: a twin would have the same id.
    """
    words = [f"--jobid={allocation}", "--overlap", "--nodes=1", "--ntasks=1", f"--nodelist={job.nodes[0]}", "--mem=0"]
    words += ["--cpu-bind=none", "--mpi=none", "--export=ALL", f"--job-name={job.name}"]
    words += [f"--gres={_gres(job)}"] if asks_for_gpus and job.gpus else []
    words += [f"--time={write_time(job.limit_s)}"] if job.limit_s else []
    stamp = "printf '%(%s)T\\n' -1"
    detached = f"""{stamp} >began-{allocation}
srun{on_cluster(job.slurm_cluster)} {shlex.join(words)} bash job.sh >>slurm-{allocation}.out 2>&1
status=$?
{stamp} >ended-{allocation}
ln -sn lost claim 2>/dev/null || [ "$status" = 0 ] || : >cut-short"""
    return f"""{_FORGET.format(kept="")}
! mkdir step 2>/dev/null || setsid -f bash -c {shlex.quote(detached)} </dev/null &>/dev/null
for ((round = 0; round < 300; round++)); do
  : *
  [ ! -L claim ] || break
  sleep 0.1
done
case $(readlink claim) in
  {allocation}) echo {allocation} ;;
  lost) rm -f secrets; tail -n 3 slurm-{allocation}.out >&2; exit 1 ;;
  *) exit 124 ;;
esac"""
