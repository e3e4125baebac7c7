"""Jobs whose script perfsweep writes and submits itself."""

import shlex
from pathlib import PurePosixPath

from perfsweep.bash import exports, quote_path, write_file
from perfsweep.engine.driver import Driver
from perfsweep.engine.lifecycle import Answer, Unwritable
from perfsweep.engine.trials.ended import EndedJob
from perfsweep.engine.trials.own import EndedOwnJob
from perfsweep.remote import folders, privacy
from perfsweep.remote.folders import Marks
from perfsweep.remote.scripts import job_files
from perfsweep.slurm import queue, sbatch
from perfsweep.ssh.shell import Reply
from perfsweep.store.tables import Job, Phase

# Statuses that sbatch never has.
_UNWRITABLE, _CLAIMED = 101, 102


class OwnJobs:
    ended: type[EndedJob] = EndedOwnJob

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def why_not(self) -> None:
        """A script is not checked before it runs."""

    def ready(self) -> list[Job]:
        return self._driver.run.jobs_in(Phase.PLANNED)

    def send(self, job: Job) -> str:
        """The folder is written beside its place and renamed into it, so a job that runs there is not disturbed."""
        driver = self._driver
        run_folder, files = quote_path(driver.cluster_folder), job_files(driver.plan, driver.run, job)
        driver.keep(job, files)
        parents = sorted({str(PurePosixPath(name).parent) for name in files})
        drafts = " ".join(f'"$draft"/{shlex.quote(each)}' for each in parents)
        writes = [write_file(name, text) for name, text in files.items()]
        if secrets := driver.secrets.values:
            writes.append(f"(umask 077 && {write_file('secrets', exports(secrets))})")
        # An earlier send may have arrived late, and its claim have been deleted since. Slurm then still knows the job.
        lacks_it = f"listed=$({queue.squeue(job.slurm_cluster)}) && [[ $listed != *{shlex.quote(job.name + '|')}* ]]"
        earlier = f"  {lacks_it} || exit {_CLAIMED}\n" if job.sent_at else ""
        return f"""{privacy.make_folder(driver.cluster_folder)} && cd {run_folder} || exit {_UNWRITABLE}
if [ ! -d {job.folder} ]; then
{earlier}  draft=.{job.folder}.$BASHPID.$RANDOM
  (mkdir -p {drafts} && cd "$draft" && {" && ".join(writes)} && cd .. && exec mv -T "$draft" {job.folder}) ||
    rm -rf "$draft"
fi
cd {job.folder} 2>/dev/null || exit {_UNWRITABLE}
[ ! -L claim ] || exit {_CLAIMED}
{folders.send("claim", job.name, job.slurm_cluster)}"""

    def read_send(self, job: Job, reply: Reply) -> Answer | None:
        if reply.status == _UNWRITABLE:
            return Unwritable(reply.words)
        if reply.status == _CLAIMED:
            return None
        answer = sbatch.read_submission(reply.status, reply.stdout, reply.stderr)
        if not isinstance(answer, sbatch.Refused):
            return answer
        cure = sbatch.cure_for(answer.words).strip()
        return sbatch.Refused(f"Slurm refused it: {sbatch.one_line(answer.words)}{cure and f'. {cure}'}")

    def make_way(self, job: Job) -> None:
        """The same command serves again."""

    def look(self, job: Job) -> str | None:
        receipt = quote_path(f"{self._driver.cluster_folder}/{job.folder}/receipt")
        return f"cat {receipt}" if job.phase == Phase.SENDING else None

    def read_look(self, job: Job, reply: Reply, marks: Marks) -> Answer | None:
        receipt = sbatch.read_submission(0, reply.stdout, "")
        return receipt if isinstance(receipt, sbatch.Accepted) else None

    def has_started(self, job: Job, marks: Marks) -> bool:
        return bool(marks.claimant)

    def watch(self) -> None:
        """job.sh has a watchdog of its own."""
