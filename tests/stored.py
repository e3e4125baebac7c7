"""Finished runs, made without a cluster."""

import random
from dataclasses import asdict
from datetime import timedelta
from itertools import count

from perfsweep.history import expectations, suspects
from perfsweep.history.points import record
from perfsweep.judge.case import cases_of
from perfsweep.judge.of_run import results_of
from perfsweep.judge.overview import overview_of
from perfsweep.measure.logs.facts import of_log
from perfsweep.measure.logs.metrics import Setting
from perfsweep.measure.logs.reader import read_log
from perfsweep.measure.logs.side_metrics import measure_beside
from perfsweep.measure.logs.value import measure_log, sign_failure
from perfsweep.outcomes import Failure, Purpose
from perfsweep.plan.plan import Plan
from perfsweep.plan.several import Plans
from perfsweep.report.plan import describe
from perfsweep.store.database import open_store
from perfsweep.store.snapshot import new_run
from perfsweep.store.tables import Block, Job, Phase, Run, Trial, now
from perfsweep.sweep.cluster import Cluster
from perfsweep.sweep.model import Sweep


def plan_of(cluster=None, **keys):
    sweep = Sweep(**{"name": "s", "workload": {"script": "train"}, "params": {"gpus": "8"}} | keys)
    return Plan(sweep, Cluster(**{"name": "c", "host": "login", "workdir": "/w"} | (cluster or {})))


def described(plan):
    """What `plan --json` shows."""
    return describe(Plans.of(plan))


def finished(plan, measure, *, run_id="r", blocks=None, at=None, nodes=lambda block: ["n1"], facts=None, run=None):
    """`measure(case, variant, block)` gives a trial's value, or the last line of its log when it failed.

    Given a `run`, the blocks are added to it, as those that run its suspects again.
    """
    run = run or new_run(run_id, plan)
    first = 1 + max(run.last_blocks.values(), default=0)
    run.created_at = run.finished_at = at = at or now()
    for block in range(first, first + (blocks or plan.sweep.repeats.min)):
        for case in plan.cases:
            for shape in plan.jobs(case, block, list(case.variants)):
                number = len(run.jobs) + 1
                trials = [
                    _trial(position, each.name, measure(case.label, each.name, block), facts or {})
                    for position, each in enumerate(shape.variants, 1)
                ]
                names = {"token": f"{run.nonce}-{number}", "folder": f"j{number}"}
                place = {"case_number": case.number, "case_label": case.label, "number": block, "repeat": block}
                own = Block(attempt=1, retries=0, paired=shape.paired, trials=trials, **names | place)
                own.purpose = Purpose.CONFIRMING if first > 1 else None
                size = {"node_count": 1, "gpus": 8, "nodes": nodes(block), "elapsed_s": 900, "queue_wait_s": 60}
                times = {"started_at": at, "ended_at": at + timedelta(seconds=900)}
                fixed = {"name": "j", "slurm_id": str(number), "calls": 0, "phase": Phase.COLLECTED}
                run.jobs.append(Job(number=number, blocks=[own], **names | size | times | fixed))
    return run


def _trial(position, variant, value, facts):
    common = {"position": position, "variant": variant, "folder": str(position), "warnings": []}
    if isinstance(value, str):
        return Trial(
            status="failed", failure="exit_code", detail="it exited with 1", evidence=[value], facts={}, **common
        )
    course = {"curve": [[step, value] for step in range(1, 9)], "window": [3, 8], "mean": value, "steps": 6}
    return Trial(status="ok", value=value, detail="", evidence=[], facts=course | facts, **common)


LONG_NAMES = [
    f"transformer-engine-tp{tp}-pp{pp}-ep8-{recompute}-recompute"
    for tp in (4, 8)
    for pp in (4, 2)
    for recompute in ("selective", "full")
]


def large(run_id="large", at=None):
    """6 cases of 8 variants with long names. One does not fit in half of the cases, and one crashes at times."""
    plan = plan_of(
        name="deepseek-v3-671b-pretraining-layouts",
        matrix={"model": ["deepseek-v3-671b"], "dtype": ["bf16", "fp8-mx"], "seq_length": ["4096", "8192", "16384"]},
        variants={name: {"layout": name} for name in LONG_NAMES},
        infeasible=["cuda_oom"],
        repeats=4,
    )
    chance, labels = random.Random(0), [case.label for case in plan.cases]

    def measure(case, variant, block):
        number, place = LONG_NAMES.index(variant), labels.index(case)
        if (number == 2 and place % 2) or (number == 5 and block == 2 and place < 4):
            return "torch.OutOfMemoryError: CUDA out of memory" if number == 2 else "KeyError: 'expert_bias'"
        effect = [0, 0.08, -0.02, 0.003, -0.04 * (place % 3), -0.12 * (place < 4), -0.05, 0.21][number]
        return (2 + place) * (1 + effect + 0.1 * (place == 5 and number > 0)) * chance.gauss(1, 0.002)

    facts = {"losses": [[step, 9 / step] for step in range(1, 9)], "metrics": {"peak_memory_gb": 71.5, "mfu_pct": 38.2}}
    run = finished(plan, measure, run_id=run_id, at=at, facts=facts)
    for trial in (trial for job in run.jobs for trial in job.trials if "CUDA" in "".join(trial.evidence)):
        trial.failure, trial.detail = "cuda_oom", "it ran out of GPU memory"
    return run


class Nights:
    """Made-up nights, recorded as a run records them. The first is a day after `start`, and has the id n1."""

    def __init__(self, store, start=None, prefix="n"):
        self.store, self._numbers, self._start, self._prefix = store, count(1), start or now(), prefix

    def begin(self, values, plan=None, commit="a", recorded=True, image=None):
        plan, number = plan or plan_of(), next(self._numbers)
        facts = {"commit": commit * 40, "driver": "570", "image": image}
        at = self._start + timedelta(days=number)
        run = finished(plan, self._measure(values, number), run_id=f"{self._prefix}{number}", at=at, facts=facts)
        run.recorded = recorded
        run.history = expectations.recall(self.store, plan, run)
        return plan, run

    def end(self, plan, run, again):
        if run.recorded and "series" not in run.history:
            run.history = expectations.recall(self.store, plan, run)
        if again and any(suspects.to_run_again(run, each) for each in cases_of(plan, run)):
            finished(plan, self._measure(again, 0), run=run, at=run.created_at, nodes=lambda block: ["n2"])
        return self._keep(plan, run)

    def logged(self, text, folder, again=..., plan=None, commit="a"):
        """A night whose trials print `text(variant, seed)`. `again` is what reruns print."""
        plan, number = plan or plan_of(), next(self._numbers)

        def printing(own):
            return lambda case, variant, block: own(variant, number * 100 + block)

        run = from_logs(
            plan, printing(text), folder, run_id=f"{self._prefix}{number}", at=self._start + timedelta(days=number)
        )
        run.recorded = True
        run.history = expectations.recall(self.store, plan, run)
        if again and any(suspects.to_run_again(run, each) for each in cases_of(plan, run)):
            from_logs(plan, printing(text if again is ... else again), folder, run=run, at=run.created_at, blocks=3)
        for trial in run.trials:
            trial.facts |= {"commit": commit * 40}
        return self._keep(plan, run)

    def _keep(self, plan, run):
        run.news = asdict(record(self.store, plan, run))
        run.overview = asdict(overview_of(results := results_of(run)))
        with self.store.session() as session:
            if not session.get(Run, run.id):
                session.merge(run)
                session.commit()
        return results

    def __call__(self, values, again=..., **options):
        """A value, or one for each variant. `again` is what reruns measure: by default the same."""
        return self.end(*self.begin(values, **options), values if again is ... else again)

    def statuses(self, *nights, **options):
        return [self(each, **options).series[0].status for each in nights]

    @staticmethod
    def _measure(values, night):
        def measure(case, variant, block):
            value = values[variant] if isinstance(values, dict) else values
            return (
                value
                if isinstance(value, str)
                else value * (1 + (night * 7 + block * 3 + len(variant) * block) % 5 / 1_000)
            )

        return measure


def from_logs(plan, text_of, folder, **options):
    """A finished run whose trials printed `text_of(case, variant, block)`."""
    before = len(options["run"].trials) if "run" in options else 0
    run, sweep = finished(plan, lambda *_: 1, **options), plan.sweep
    patterns = [each.pattern for each in sweep.metrics.values() if each.pattern]
    for trial in run.trials[before:]:
        (file := folder / "log").write_text(text_of(trial.block.case_label, trial.variant, trial.block.number))
        log = read_log(file, sweep.measure.pattern, side_patterns=patterns)
        outcome = sign_failure(log, Failure.CUDA_OOM) or measure_log(log, sweep.measure)
        beside, outcome = measure_beside(log, sweep.side_metrics, Setting(), outcome, by_row=bool(sweep.measure.by))
        trial.take(outcome)
        gpus = plan.cases[trial.block.case_number - 1].variants[trial.variant].gpus
        trial.facts = of_log(log, sweep.measure, Setting(gpus=gpus), sweep.metrics)
        trial.facts["metrics"] |= beside
    return run


def keep(*runs):
    with open_store() as store, store.session() as session:
        session.add_all(runs)
        session.commit()
