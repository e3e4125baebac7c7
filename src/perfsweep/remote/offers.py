"""The commands by which perfsweep talks to jobs that hold their nodes. hold.sh is the other side."""

import shlex
from collections.abc import Collection, Mapping, Sequence

from perfsweep.bash import quote_path, write_file
from perfsweep.remote import folders
from perfsweep.store.tables import Job

#: These show whether the run is hopeless, so they are taken first.
_FIRST_BLOCKS = 20


def _is_offered(job: Job) -> str:
    return f"compgen -G 'offers/*.{job.folder}.{job.fit}' >/dev/null"


def write_block(job: Job, files: Mapping[str, str]) -> str:
    """In the run's folder. An offer is never removed, so it shows that a missing block may have been run already."""
    return f"""if [ -d {job.folder} ]; then :
elif {_is_offered(job)}; then mkdir {job.folder} && ln -sn lost {job.folder}/claim
else
{folders.write(job.folder, files)}
fi"""


def offer(job: Job) -> str:
    """In the run's folder: lets any job of the same fit take this job's block.

    Offers are taken in the order of their names. A block with a place in Slurm's queue comes after those without.
    """
    turn = 2 if job.sent_at and job.number > _FIRST_BLOCKS else 1
    name = f"offers/{turn}-{job.number:07}.{job.folder}.{job.fit}"
    terms = " ".join([str(job.own_block.limit_s or 0), *job.own_block.avoid]) + "\n"
    return f"""[ -d {job.folder} ] && {{ [ -d offers ] || mkdir -p offers; }} &&
  {{ [ -s {name} ] || {write_file(name, terms)}; }}"""


def between_steps(bisection_id: str) -> str:
    """The name of a job that waits for the next step of a bisection. It bears no run's token."""
    return f"{folders.slug(bisection_id)}.between-steps"


def tell(run_folder: str, released: Sequence[Job], kept: Sequence[Job]) -> str:
    """A job whose folder is gone leaves by itself."""
    marks = [(job.folder, "hand-on") for job in released if job.handed_on]
    marks += [(job.folder, "released") for job in released]
    marks += [(block.folder, "judged") for job in kept for block in job.blocks]
    lines = [f"[ ! -d {folder} ] || [ -e {folder}/{mark} ] || : >{folder}/{mark} || exit" for folder, mark in marks]
    return "\n".join([f"cd {quote_path(run_folder)} 2>/dev/null || exit 0", *lines])


def wait_for_news(run_folder: str, jobs: Sequence[Job], known: Collection[str], seconds: float) -> str:
    """Prints the marks of jobs that have run out of blocks, as soon as there is a new one. It asks Slurm nothing."""
    own = {job.folder for job in jobs}
    old = " ".join(each for each in known if each.partition("/")[0] in own)
    return f"""cd {quote_path(run_folder)} || exit
old={shlex.quote(f" {old} ")} news=
for ((round = 0; round < {round(seconds / 0.25)}; round++)); do
  for job in {shlex.join(sorted(own))}; do
    for mark in "$job"/idle-* "$job"/don[e]; do
      [[ ! -e $mark || $old == *" $mark "* ]] || news+=" $mark"
    done
  done
  [ -z "$news" ] || break
  sleep 0.25
done
echo $news"""
