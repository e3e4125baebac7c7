"""A run's folders on the cluster, and the marks in them.

WORKDIR/RUN.NONCE/c1-b2-a1/    a job, and the block that it runs: case 1, block 2, attempt 1
                               (c1-b2-v3-a1 when it runs variant 3 alone)
    job.sh  sample.sh  slurm-ID.out
    sending                    empty once sbatch has answered
    receipt                    what sbatch printed
    claim                      a link to the id of the one job that counts, or to a word: then none may run
    done                       written when the last trial has its exit record
    restarted                  written when Slurm started the job a second time
    shares-nodes  health.sh  health-check.sh  crowded  unhealthy       see node_checks.py
    scontrol-start.txt  scontrol-end.txt  gpus.txt
    1-graphs-on/               a trial: trial.sh, workload.sh, bin/, log, exit, gpu-samples.txt, and its result
                               files with their `.sizes`
        srun-outputs           the patterns that the script gave to srun's --output and --error
        copied/log             what the trial wrote to those files, and to `workload.log`
    call-1/                    where a tool submits the job: its call. The trial's files are then links to the tool's
WORKDIR/RUN.NONCE/dropped-c1-v3  written when variant 3 of case 1 only fails: jobs then skip its trials
WORKDIR/RUN.NONCE/pin-*/       a checkout, or a run of `prepare`
WORKDIR/RUN.NONCE/source/COMMIT/
WORKDIR/RUN.NONCE/fingerprints of the secrets that the run has had
"""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from perfsweep.bash import quote_path
from perfsweep.remote.privacy import make_folder
from perfsweep.slurm import queue, sbatch
from perfsweep.store.tables import Job, Run
from perfsweep.sweep.cluster import Cluster

Seal = Literal["cancelled", "withdrawn", "lost"]


@dataclass(frozen=True)
class Marks:
    #: The id of the job that claimed the folder.
    claimant: str | None = None
    #: The word with which perfsweep claimed it first.
    seal: str | None = None
    done: bool = False
    restarted: bool = False
    #: Whether the files that were sent are gone.
    deleted: bool = False


def slug(text: str) -> str:
    """Text cut down to what is harmless in a file's or a job's name."""
    return re.sub(r"[^A-Za-z0-9._]+", "-", text).strip("-._")[:60]


def job_name(label: str, token: str) -> str:
    return f"{slug(label) or 'perfsweep'}.{token}"


def of_run(cluster: Cluster, run: Run) -> str:
    return f"{cluster.workdir}/{run.id}.{run.nonce}"


def seal(run_folder: str, jobs: Sequence[Job], word: Seal) -> str:
    """The command that claims each folder that no job has claimed, so that none ever runs there."""
    return f"""{make_folder(run_folder)} && cd {quote_path(run_folder)} || exit
for job in {_names(jobs)}; do
  [ -L "$job/claim" ] || {{ mkdir -p "$job" && ln -sn {word} "$job/claim" 2>/dev/null && rm -f "$job/secrets"; }}
done
true"""


def drop_mark(case: int, variant: int) -> str:
    return f"dropped-c{case}-v{variant}"


def drop(run_folder: str, case: int, variant: int) -> str:
    """The command after which the run's jobs skip this variant's trials."""
    return f": >{quote_path(f'{run_folder}/{drop_mark(case, variant)}')}"


def undrop(run_folder: str) -> str:
    return f"rm -f -- {quote_path(run_folder)}/dropped-c*-v*"


def send(claim: str, name: str, cluster: str) -> str:
    """The commands that submit the job.sh of the current folder, whose job claims it with the link `claim`.

    The folder may be sealed while sbatch is slow, and perfsweep be gone when it answers. They then cancel the job.
    """
    return f"""echo yes >sending
reply=$({sbatch.COMMAND})
status=$?
[ "$status" != 0 ] || printf '%s\\n' "$reply" >receipt
: *
[[ ! -L {claim} || $(readlink {claim}) != [a-z]* ]] || {queue.scancel_named(name, cluster)} >/dev/null 2>&1
: >sending
printf '%s\\n' "$reply"
exit "$status\""""


def show_marks(run_folder: str, jobs: Sequence[Job]) -> str:
    # Listing a folder makes an NFS client forget that a name in it was missing.
    # One readlink serves all: a process a job would be most of a poll's cost to the login node.
    return f"""cd {quote_path(run_folder)} 2>/dev/null || exit 0
claimed=() words=()
for job in {_names(jobs)}; do
  : "$job"/*
  if [ -L "$job/claim" ]; then claimed+=("$job/claim"); else echo "$job -"; fi
done
[ ${{#claimed[@]}} = 0 ] || words=($(readlink -- "${{claimed[@]}}"))
[ ${{#words[@]}} = ${{#claimed[@]}} ] ||
  words=($(for each in "${{claimed[@]}}"; do readlink "$each" || echo -; done))
for at in "${{!claimed[@]}}"; do
  job=${{claimed[at]%/claim}}
  printf '%s %s' "$job" "${{words[at]}}"
  for mark in done restarted; do [ -e "$job/$mark" ] && printf ' %s' "$mark"; done
  [ -e "$job/job.sh" ] || [ -e "$job/call-1" ] || printf ' deleted'
  echo
done"""


def read_marks(text: str, jobs: Sequence[Job]) -> dict[str, Marks]:
    """Of each job, by its token."""
    by_folder = {}
    for words in map(str.split, text.splitlines()):
        if len(words) >= 2:
            folder, claim, *rest = words
            claimant, word = (claim, None) if claim.isdecimal() else (None, None if claim == "-" else claim)
            by_folder[folder] = Marks(claimant, word, "done" in rest, "restarted" in rest, "deleted" in rest)
    return {job.token: by_folder.get(job.folder, Marks()) for job in jobs}


def _names(jobs: Sequence[Job]) -> str:
    return shlex.join(job.folder for job in jobs)
