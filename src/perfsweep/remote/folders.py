"""A run's folders on the cluster, and the marks in them.

WORKDIR/RUN.NONCE/c1-b2-a1/    a job, and the block that it runs: case 1, block 2, attempt 1
                               (c1-b2-v3-a1 when it runs variant 3 alone)
    job.sh  sample.sh  slurm-ID.out
    sending                    empty once sbatch has answered
    receipt                    what sbatch printed
    claim                      a link to the id of the one job that counts, or to a word: then none may run.
                               `taken-by-c1-b1-a1` says that the job of that folder runs this block too
    block.sh  ran  judged      where jobs hold their nodes: the block's trials; that they have ended; that perfsweep has
                               seen how
    idle-2  released           the job began to wait after its second block; it is to take no more
    hand-on  heir              it is to wait for a bisection's next step; the name and limit that it takes over there
    began-ID  ended-ID         when a job that has only a part of an allocation began or ended
    step/  cut-short           in the user's own allocation: srun was called; it ended badly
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
WORKDIR/RUN.NONCE/offers/      a file for each block that any job of the same fit may take; see offers.py
WORKDIR/RUN.NONCE/pin-*/       a checkout, or a run of `prepare`
WORKDIR/RUN.NONCE/source/COMMIT/
WORKDIR/RUN.NONCE/fingerprints of the secrets that the run has had
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal

from perfsweep.bash import quote_path, write_file
from perfsweep.remote.privacy import make_folder
from perfsweep.slurm import queue, sbatch
from perfsweep.store.tables import Block, Job, Run
from perfsweep.sweep.cluster import Cluster

Seal = Literal["cancelled", "withdrawn", "lost"]
_TAKEN = "taken-by-"


@dataclass(frozen=True)
class Marks:
    #: The id of the job that claimed the folder.
    claimant: str | None = None
    #: The word with which perfsweep claimed it first.
    seal: str | None = None
    done: bool = False
    #: Whether Slurm started it again, or its step was cut short.
    restarted: bool = False
    #: Whether the files that were sent are gone.
    deleted: bool = False
    #: The folder of the job that claimed this one's block, to run it after its own.
    taker: str | None = None
    #: Whether its block has ended, in a job that may go on.
    ran: bool = False

    def with_block(self, block: "Marks") -> "Marks":
        """A job's marks, as they bear on one of its blocks."""
        return replace(self, done=self.done or block.ran, deleted=self.deleted or block.deleted)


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


def write(folder: str, files: Mapping[str, str]) -> str:
    """The command that makes a folder in the current one. It is written beside its place, so it appears whole."""
    parents = sorted({str(PurePosixPath(name).parent) for name in files})
    drafts = " ".join(f'"$draft"/{shlex.quote(each)}' for each in parents)
    writes = " && ".join(write_file(name, text) for name, text in files.items())
    return f"""draft=.{folder}.$BASHPID.$RANDOM
(mkdir -p {drafts} && cd "$draft" && {writes} && cd .. && exec mv -T "$draft" {folder}) || rm -rf "$draft\""""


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


def show_marks(run_folder: str, jobs: Sequence[Job | Block]) -> str:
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
  for mark in done restarted ran; do [ -e "$job/$mark" ] && printf ' %s' "$mark"; done
  [ ! -e "$job/cut-short" ] || printf ' restarted'
  [ -e "$job/job.sh" ] || [ -e "$job/block.sh" ] || [ -e "$job/call-1" ] || printf ' deleted'
  echo
done"""


def read_marks(text: str, jobs: Sequence[Job | Block]) -> dict[str, Marks]:
    """Of each job or block, by its token."""
    by_folder = {}
    for words in map(str.split, text.splitlines()):
        if len(words) >= 2:
            folder, claim, *rest = words
            claimant, word = (claim, None) if claim.isdecimal() else (None, None if claim == "-" else claim)
            taker, word = (word.removeprefix(_TAKEN), None) if word and word.startswith(_TAKEN) else (None, word)
            done, restarted, deleted, ran = (mark in rest for mark in ("done", "restarted", "deleted", "ran"))
            by_folder[folder] = Marks(claimant, word, done, restarted, deleted, taker, ran)
    return {job.token: by_folder.get(job.folder, Marks()) for job in jobs}


def _names(jobs: Sequence[Job | Block]) -> str:
    return shlex.join(dict.fromkeys(job.folder for job in jobs))
