"""Tonight's check and `trend`, with 500 series of a quarter, a half and a whole year."""

import math
import os
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import numpy as np
from bounds import Figure, at_most
from sqlalchemy import insert, select
from timing import PERFSWEEP, timed

from perfsweep.history import expectations, suspects
from perfsweep.history.points import record
from perfsweep.judge.case import cases_of
from perfsweep.plan.plan import Plan
from perfsweep.store.database import Store, open_store
from perfsweep.store.snapshot import new_run
from perfsweep.store.tables import Block, Job, Phase, Point, Run, Trial, now
from perfsweep.sweep.cluster import Cluster
from perfsweep.sweep.model import Sweep

SWEEP = {"name": "year", "workload": {"script": "x"}, "matrix": {"size": [*map(str, range(250))]}}
PLAN = Plan(Sweep.model_validate(SWEEP | {"variants": {"graphs": ["on", "off"]}}), Cluster(host="x", workdir="/x"))


def tonight(run_id: str, random: np.random.Generator) -> Run:
    run = new_run(run_id, PLAN)
    run.recorded = True
    for case in PLAN.cases:
        for block in (1, 2, 3):
            trials = [
                Trial(position=at, variant=name, folder="", status="ok", value=random.lognormal(0, 0.008), facts={})
                for at, name in enumerate(list(case.variants)[:: 1 if block % 2 else -1], 1)
            ]
            own = Block(case_number=case.number, number=block, repeat=block, attempt=1, paired=True, trials=trials)
            own.token, own.case_label, own.folder, own.retries = f"{run.nonce}-{len(run.jobs)}", case.label, "", 0
            job = Job(token=own.token, number=len(run.jobs), nodes=["n1"], phase=Phase.COLLECTED, blocks=[own])
            job.name, job.folder, job.node_count, job.gpus = "", "", 1, 8
            run.jobs.append(job)
    return run


def keep(store: Store, run: Run) -> None:
    with store.session() as session:
        session.add(run)
        session.commit()


def measure(folder: Path) -> Iterator[Figure]:
    random, checks, trends = np.random.default_rng(0), [], []
    for nights in (91, 182, 365):
        os.environ["PERFSWEEP_HOME"] = str(home := folder / str(nights))
        with open_store() as store:
            record(store, PLAN, tonight("first", random))
            with store.engine.begin() as connection:
                first = connection.execute(select(Point.__table__)).mappings().all()
                for night in range(1, nights - 1):
                    then = {"run_id": f"night-{night}", "at": now() - timedelta(days=night)}
                    rows = [{**each, **then, "value": math.exp(random.normal(0, 0.006))} for each in first]
                    connection.execute(insert(Point), rows)
                    (home / "runs" / f"night-{night}").mkdir(parents=True)
                    (home / "runs" / f"night-{night}/report.html").touch()
            # The judge is given the trials of the latest nights.
            for night in range(1, expectations.GOOD_NIGHTS + 1):
                keep(store, tonight(f"night-{night}", random))
            run, began = tonight("tonight", random), time.perf_counter()
            run.history = expectations.recall(store, PLAN, run)
            for each in cases_of(PLAN, run):
                suspects.to_run_again(run, each)
            judged = sum(each.level is not None for each in record(store, PLAN, run).series)
            checks.append(time.perf_counter() - began)
        assert judged == 500
        trends.append(timed([PERFSWEEP, "trend"]).seconds)
    for name, (quarter, half, year), bound in (
        ("tonight's check", checks, at_most(13, target=10)),
        ("trend with its page", trends, at_most(target=10)),
    ):
        note = f"{quarter:.1f} s for 91 nights, and {half:.1f} s for 182"
        yield Figure(f"{name}, 500 series of 365 nights", year, bound, "{:.1f} s", note)
        yield Figure(f"{name}, 365 nights over 91", year / quarter, at_most(target=4.4), "{:.1f} times")
