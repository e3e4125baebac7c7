"""Whether a site's binding leaves the tasks of the test job a fair part of its CPUs."""

import re
import shlex
from dataclasses import dataclass

from perfsweep.wording import count

# nproc would print OMP_NUM_THREADS in place of the CPUs that the process may run on.
NPROC = "env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc"


@dataclass(frozen=True)
class Task:
    node: str
    #: The value of PERFSWEEP_VARIANT that reached it.
    variant: str
    #: How many it may run on. 0 if it could not tell.
    cpus: int


def step(name: str, options: str = "") -> str:
    """Bash for a step, each of whose tasks prints a line for `tasks_of`."""
    task = f'echo "{name} task on $SLURMD_NODENAME of $PERFSWEEP_VARIANT with $({NPROC} 2>/dev/null)"'
    return f"srun {options} sh -c {shlex.quote(task)}"


def tasks_of(name: str, log: str) -> list[Task]:
    found = re.findall(rf"(?m)^{name} task on (\S*) of (\S*) with (\d{{0,9}})$", log, re.ASCII)
    return [Task(node, variant, int(cpus or 0)) for node, variant, cpus in found]


def why_starved(tasks: list[Task], job_cpus: int, threads_per_core: int) -> str:
    """The finding and its cure, if each task of a step has one core while half of the job's CPUs or more lie idle."""
    most = max((task.cpus for task in tasks), default=0)
    if not 0 < most <= threads_per_core or 2 * most * len(tasks) > job_cpus:
        return ""
    return (
        f"A step of {count(len(tasks), 'task')} could use only {most * len(tasks)} of the job's {job_cpus} CPUs: this "
        "site binds each task, with all that it starts, to one core. Give such a step "
        f"`srun --cpus-per-task={job_cpus // most // len(tasks) * most}`, or add `export SLURM_CPU_BIND=none` to the "
        "cluster file's `setup`."
    )
