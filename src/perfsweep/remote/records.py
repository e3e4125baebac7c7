"""Slurm's own records of a job, kept from when it started and when it had ended."""

import re
import shlex
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from perfsweep.bash import quote_path
from perfsweep.remote.node_checks import CROWDED, UNHEALTHY
from perfsweep.slurm.queue import FINAL
from perfsweep.slurm.records import Record, read_records, show_job
from perfsweep.store.tables import Job

FILES = ("scontrol-start.txt", "scontrol-end.txt")


def has_id(job: Job) -> bool:
    return (job.slurm_id or "").isdecimal()


def files_of(job: Job) -> list[str]:
    """What to fetch of the job itself, by the paths in the run's folder."""
    names = [f"slurm-{job.slurm_id}.out", f"began-{job.slurm_id}", f"ended-{job.slurm_id}"]
    names += ["gpus.txt", CROWDED, UNHEALTHY, *FILES]
    return [f"{job.folder}/{name}" for name in names if has_id(job)]


def keep_last(run_folder: str, jobs: Sequence[Job]) -> str:
    """The command that asks for the jobs' records, four at a time. By now an id may be another job's."""
    lines = [f"cd {quote_path(run_folder)} || exit"]
    for at, job in enumerate(filter(has_id, jobs), 1):
        lines.append(f"""{{ record=$({show_job(job.slurm_id or "", job.slurm_cluster)} 2>/dev/null) &&
  [[ $record == *{shlex.quote(job.token)}* ]] && printf '%s\\n' "$record" >{job.folder}/{FILES[1]}; }} &""")
        if at % 4 == 0:
            lines.append("wait")
    return "\n".join([*lines, "wait"])


def apply(job: Job, folder: Path) -> Record | None:
    """Returns the last record, if it shows the job's end. Where there is none, the polls' own figures serve."""
    record = None if job.borrowed else _apply_slurms(job, folder)
    began, ended = (_instant(folder / f"{name}-{job.slurm_id}") for name in ("began", "ended"))
    if began:
        job.started_at, job.queue_wait_s, job.inherited = began, None, not job.borrowed
    job.ended_at = ended or job.ended_at
    if (began or ended) and job.started_at and job.ended_at:
        job.elapsed_s = max(0, round((job.ended_at - job.started_at).total_seconds()))
    return record


def _instant(file: Path) -> datetime | None:
    found = file.exists() and re.fullmatch(rb"(\d{9,10})\n", file.read_bytes())
    return datetime.fromtimestamp(int(found[1]), UTC) if found else None


def _apply_slurms(job: Job, folder: Path) -> Record | None:
    texts = [(folder / name).read_text(errors="replace") for name in FILES if (folder / name).exists()]
    records = [record for text in texts for record in read_records(text)[:1] if record.job_id == job.slurm_id]
    if job.started_at and job.ended_at:
        job.elapsed_s = round((job.ended_at - job.started_at).total_seconds())
    for record in records:
        job.nodes = max(record.nodes, job.nodes, key=len)
        job.gpus = max(job.gpus, record.gpus or 0)
    job.queue_wait_s = next((each.queue_wait_s for each in records if each.queue_wait_s is not None), None)
    if not records or records[-1].state not in FINAL:
        return None
    job.elapsed_s = records[-1].elapsed_s
    return records[-1]
