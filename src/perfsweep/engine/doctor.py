"""Checks each link between this machine and a running job, and stops at the first that fails."""

import re
import secrets
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from perfsweep.bash import quote_path, write_file
from perfsweep.errors import ClusterError, PerfsweepError
from perfsweep.slurm import partitions, queue, sbatch
from perfsweep.slurm.options import directive, in_force
from perfsweep.slurm.times import say_time
from perfsweep.ssh.shell import Shell
from perfsweep.sweep.cluster import Cluster
from perfsweep.sweep.values import nearest


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str


class _Caveat(Exception):
    """Something to know, which does not keep a sweep from running."""


def examine(cluster: Cluster, wait_seconds: float) -> Iterator[Check]:
    with Shell(cluster) as shell:
        doctor = _Doctor(cluster, shell, wait_seconds)
        links: dict[str, Callable[[], str]] = {
            "ssh": doctor.ssh,
            "shell": doctor.shell_tools,
            "slurm": doctor.slurm,
            "accounting": doctor.accounting,
            "partition": doctor.partition,
            "account": doctor.account,
            "work folder": doctor.work_folder,
            "test job": doctor.test_job,
        }
        try:
            for name, link in links.items():
                try:
                    yield Check(name, "ok", link())
                except _Caveat as caveat:
                    yield Check(name, "warning", str(caveat))
                except PerfsweepError as error:
                    yield Check(name, "failed", str(error))
                    return
        finally:
            doctor.clean_up()


class _Doctor:
    def __init__(self, cluster: Cluster, shell: Shell, wait_seconds: float) -> None:
        self.cluster = cluster
        self.shell = shell
        self.wait_seconds = wait_seconds
        self.options = in_force(cluster.slurm)
        self.slurm_cluster = self.options.get("clusters", "")
        self.name = f"{self.options.get('job-name', 'perfsweep')}.doctor-{secrets.token_hex(4)}"
        self.folder = quote_path(f"{cluster.workdir}/{self.name.rpartition('.')[2]}")
        self.has_gpus = False
        self.wrote = False

    def ssh(self) -> str:
        reply = self.shell.run('echo "$(id -un)@$(uname -n)"')
        return f"signed in as {reply.stdout.strip()}, by {self.cluster.transport}"

    def shell_tools(self) -> str:
        reply = self.shell.run("""for tool in tar gzip readlink; do command -v $tool >/dev/null || echo $tool; done
            ((BASH_VERSINFO[0] >= 4)) || echo 'bash 4'; date -d '1 second ago' >/dev/null || echo 'GNU date'
            echo "bash ${BASH_VERSION%%(*}, login shell ${SHELL##*/}" >&2""")
        if missing := reply.stdout.splitlines():
            raise ClusterError(
                f"The login node lacks {', '.join(missing)}. Put that on PATH with the cluster file's `setup`."
            )
        return reply.stderr.strip()

    def slurm(self) -> str:
        version, listed = self.shell.run_each(["sbatch --version", queue.squeue(self.slurm_cluster)])
        if version.status == 127:
            said = f" The shell said: {self.shell.chatter.strip()}" if self.shell.chatter.strip() else ""
            raise ClusterError(
                "sbatch is not on PATH. Add what provides it to the cluster file, as in `setup: "
                f"module load slurm`.{said}"
            )
        if version.status or listed.status:
            raise ClusterError(f"Slurm does not answer: {listed.words}. Try later, or ask the site whether it is down.")
        return version.stdout.strip()

    def accounting(self) -> str:
        reply = self.shell.run(queue.sacct(names=[self.name], age=0, cluster=self.slurm_cluster))
        if not reply.status:
            return "sacct answers"
        why = (
            "is switched off"
            if queue.accounting_is_off(reply.status, reply.stderr)
            else f"fails ({reply.words.splitlines()[-1]})"
        )
        raise _Caveat(f"sacct {why}. Jobs that have left the queue will be judged by their own records.")

    def partition(self) -> str:
        known = partitions.read_partitions(self.shell.run(partitions.show_partitions(self.slurm_cluster)).stdout)
        wanted = self.options.get("partition", "")
        for name in wanted.split(","):
            if name not in known:
                problem = f"There is no partition `{name}`" if name else "There is no default partition"
                raise ClusterError(f"{problem}. Set `slurm: {{partition: NAME}}`. {nearest(name, filter(None, known))}")
        only = f" {shlex.quote(f'--partition={wanted}')}" if wanted else ""
        listed = self.shell.run(f"sinfo{queue.on_cluster(self.slurm_cluster)} --noheader --format='%P %G'{only}").stdout
        gres = " ".join(line for line in listed.splitlines() if wanted or "* " in line)
        counts = {int(count) for count in re.findall(r"\bgpu:(?:[^:,( ]+:)?(\d+)(?![\w.])", gres)}
        self.has_gpus = bool(counts)
        limits = partitions.widest(known, wanted)
        time_limit = f"up to {say_time(limits.seconds)}" if limits.seconds else "no time limit"
        found = f"{wanted or 'the default'}: {limits.total_nodes} nodes, {time_limit}"
        if counts and self.cluster.gpus_per_node not in counts:
            raise _Caveat(f"{found}. Its nodes have {max(counts)} GPUs: set `gpus_per_node: {max(counts)}`.")
        if not counts and self.cluster.request_gpus:
            raise _Caveat(f"{found}. Slurm lists no GPUs in it: if its nodes come whole, set `request_gpus: false`.")
        return found

    def account(self) -> str:
        reply = self.shell.run(f"printf %s {shlex.quote(self._job_script())} | sbatch --test-only")
        if reply.status:
            raise ClusterError(
                f"Slurm would refuse a job: {reply.words}. Correct `slurm` in the cluster file; "
                "`sacctmgr show associations user=$USER` lists your accounts."
            )
        return f"Slurm would accept a job from {self.options.get('account', 'the default account')}"

    def work_folder(self) -> str:
        self.wrote = True
        reply = self.shell.run(
            f"mkdir -p {self.folder} && cd {self.folder} && {write_file('job.sh', self._job_script())} && ln -s "
            "job.sh link"
        )
        if reply.status:
            raise ClusterError(
                f"{reply.words}. Give the cluster file a `workdir` that you can write to, "
                "with space and symbolic links."
            )
        return f"{self.cluster.workdir} can be written"

    def test_job(self) -> str:
        reply = self.shell.run(f"cd {self.folder} && {sbatch.COMMAND}")
        submission = sbatch.read_submission(reply.status, reply.stdout, reply.stderr)
        if not isinstance(submission, sbatch.Accepted):
            raise ClusterError(f"sbatch said: {submission.words}. Correct `slurm` in the cluster file, or try later.")
        self.slurm_cluster = submission.cluster or self.slurm_cluster
        job, deadline, ended = f"job {submission.job_id}", time.monotonic() + self.wait_seconds, 0.0
        while True:
            listed, seen = self.shell.run_each(
                [queue.squeue(self.slurm_cluster), f"cd {self.folder} && : * && cat seen"]
            )
            row = next((row for row in queue.read_rows(listed.stdout) if row.name == self.name), None)
            if seen.stdout.endswith("\n"):
                return f"{job} ran a step on {seen.stdout.strip()}, which sees the work folder"
            if not listed.status and (not row or row.final):
                ended = ended or time.monotonic()
                if time.monotonic() - ended >= min(self.cluster.file_wait, 20):
                    raise ClusterError(self._why_unseen(job, submission.job_id))
            elif time.monotonic() > deadline:
                reason = f" ({row.reason})" if row and row.reason else ""
                raise _Caveat(
                    f"{job} had not run after {say_time(self.wait_seconds)}{reason}, and is cancelled. "
                    "Try a longer --wait."
                )
            time.sleep(min(self.cluster.poll_seconds, 5))

    def clean_up(self) -> None:
        if self.wrote:
            with suppress(ClusterError):
                name = shlex.quote(f"--name={self.name}")
                by_name = f'scancel{queue.on_cluster(self.slurm_cluster)} --user="$(id -u)" {name}'
                self.shell.run_each([by_name, f"rm -rf {self.folder}"])

    def _why_unseen(self, job: str, job_id: str) -> str:
        if said := self.shell.run(f"tail -n 3 {self.folder}/slurm-{job_id}.out").stdout.strip():
            return (
                f"{job} failed: {said}. Check that srun works in a job, and that compute nodes can write to `workdir`."
            )
        return f"{job} left nothing in {self.cluster.workdir}. Choose a `workdir` that the compute nodes share."

    def _job_script(self) -> str:
        gpu = (
            {"gres": "gpu:1"}
            if self.has_gpus and self.cluster.request_gpus and not any("gpus" in name for name in self.options)
            else {}
        )
        options = gpu | self.options | {"job-name": self.name, "nodes": "1", "time": "2", "output": "slurm-%j.out"}
        step = "srun --ntasks=1 printenv SLURMD_NODENAME >node && mv node seen"
        return "\n".join(
            [
                "#!/bin/bash",
                *(directive(*each) for each in options.items()),
                f"cd {self.folder} && {step}",
                "",
            ]
        )
