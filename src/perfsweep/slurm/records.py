"""Jobs' records as `scontrol show job` and `sacct -P` print them, and as sites save them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from perfsweep.slurm.queue import on_cluster, read_nodes
from perfsweep.slurm.times import read_time

# A site's banner may be fused to the front of it. Slurm before 14.03 wrote Name for JobName.
_START = re.compile(r"(?<!Array)(?<!Het)(?<!Pack)JobId=(\d+) (?:[A-Z]\w+=\S+ ){0,6}?(?:Job)?Name=", re.ASCII)
_OWNER = re.compile(r"\sUserId=[^\n(=]*\(\d+[^)\n]*\)\s+GroupId=")
_FIELD = re.compile(r"(?<!\S)([A-Z]\w+)=(\S*)", re.ASCII)
_SACCT_ID = re.compile(r"\d+(?:[_+]\S+)?(?:\.\S+)?", re.ASCII)


@dataclass(frozen=True)
class Record:
    """What the record lacks is None."""

    job_id: str
    state: str | None
    exit_code: str | None
    elapsed_s: int | None
    nodes: list[str]
    #: Those allocated, or for a job that waits those asked for.
    gpus: int | None
    name: str | None
    queue_wait_s: int | None
    restarts: int | None


def show_job(job_id: str, cluster: str = "") -> str:
    return f"scontrol{on_cluster(cluster)} --details show job {int(job_id)}"


def read_records(text: str) -> list[Record]:
    """In the order of the text."""
    return [record for _, record in sorted([*_scontrol(text), *_sacct(text)], key=lambda each: each[0])]


def _scontrol(text: str) -> Iterator[tuple[int, Record]]:
    starts = list(_START.finditer(text))
    for start, after in zip(starts, [*starts[1:], None], strict=False):
        body = text[start.end() : after.start() if after else len(text)]
        # Nothing is escaped, so the name, and all from the command on, may hold anything: even JobState=FAILED.
        if not (owner := _OWNER.search(body)):
            continue
        fields: dict[str, str] = {}
        for key, value in _FIELD.findall(re.split(r"\s(?:Command|WorkDir)=", body[owner.start() :])[0]):
            fields.setdefault(key, "" if value == "(null)" else value)
        if "JobState" not in fields:
            continue
        nodes = list(read_nodes(fields.get("NodeList", "")))
        gpus = _gpus_in_tres(fields.get("AllocTRES") or fields.get("TRES") or fields.get("ReqTRES", ""))
        # Where accounting does not track GPUs, only the request names them.
        per_node = re.search(r"\s(?:TresPerNode|Gres)=(\S+)", body)
        per_job = re.search(r"\s(?:JOB_GRES|TresPerJob)=(\S*gpu\S*)", body)
        count = len(nodes) or _whole(fields.get("NumNodes", "").partition("-")[0]) or 1
        gpus = gpus or _gpus_in_gres(per_job[1] if per_job else "")
        gpus = gpus or _gpus_in_gres(per_node[1] if per_node else "") * count
        yield start.start(), Record(
            job_id=start[1],
            state=fields["JobState"],
            exit_code=fields.get("ExitCode"),
            elapsed_s=read_time(fields.get("RunTime", "")),
            nodes=nodes,
            gpus=gpus,
            name=re.split(r"\s+(?:Het|Pack)JobIdSet=", body[: owner.start()])[0].rstrip(),
            queue_wait_s=_between(fields.get("SubmitTime", ""), fields.get("StartTime", "")) if nodes else None,
            restarts=_whole(fields.get("Restarts", "")),
        )  # fmt: skip


def _sacct(text: str) -> Iterator[tuple[int, Record]]:
    columns: list[str] = []
    for line in re.finditer(r"(?m)^[^|\n]*\|.*", text):
        cells = [cell.strip() for cell in line[0].split("|")]
        if {"jobid", "jobidraw"} & {cell.lower() for cell in cells}:
            columns = [cell.lower() for cell in cells]
            continue
        # A bar in a job's name is not escaped either.
        if (extra := len(cells) - len(columns)) > 0 and "jobname" in columns:
            at = columns.index("jobname")
            cells[at : at + extra + 1] = ["|".join(cells[at : at + extra + 1])]
        if len(cells) == len(columns) and (record := _row(dict(zip(columns, cells, strict=True)))):
            yield line.start(), record


def _row(row: Mapping[str, str]) -> Record | None:
    if not _SACCT_ID.fullmatch(job_id := row.get("jobid") or row.get("jobidraw", "")):
        return None
    nodes = list(read_nodes(row.get("nodelist", "")))
    tres = [row[name] for name in ("alloctres", "reqtres") if name in row]
    gpus = _gpus_in_tres(next(filter(None, tres), "")) or _gpus_in_gres(row.get("allocgres", ""))
    raw = _whole(row.get("elapsedraw", ""))
    return Record(
        job_id=job_id,
        state=row.get("state", "").partition(" ")[0].rstrip("+") or None,
        exit_code=row.get("exitcode") or None,
        elapsed_s=read_time(row.get("elapsed", "")) if raw is None else raw,
        nodes=nodes,
        gpus=gpus if tres or "allocgres" in row else None,
        name=row.get("jobname"),
        queue_wait_s=_between(row.get("submit", ""), row.get("start", "")),
        restarts=_whole(row.get("restarts", "")),
    )


def _gpus_in_tres(text: str) -> int:
    """The same GPUs may be listed both untyped and by type."""
    counts = re.findall(r"gres/gpu(:[^=,]+)?=(\d{1,9})", text, re.ASCII)
    return next((int(count) for kind, count in counts if not kind), sum(int(count) for _, count in counts))


def _gpus_in_gres(text: str) -> int:
    items = re.findall(r"gpu(?::[^:=,(]*[^\d:=,(][^:=,(]*)?(?:[:=](\d{1,9}))?(?![^,(])", text, re.ASCII)
    return sum(int(count or 1) for count in items)


def _whole(text: str) -> int | None:
    return int(text) if re.fullmatch(r"\d{1,18}", text, re.ASCII) else None


def _between(first: str, second: str) -> int | None:
    if (start := _whole(first)) and (end := _whole(second)):
        return end - start
    try:
        return round((datetime.fromisoformat(second) - datetime.fromisoformat(first)).total_seconds())
    except (ValueError, TypeError):
        return None
