"""Runs that are made up from logs. Each run's results.csv must give `compare` the same answer."""

import json
import random
from dataclasses import asdict
from pathlib import Path

from stored import finished, plan_of
from typer.testing import CliRunner

from perfsweep.cli.main import app
from perfsweep.measure.logs.facts import of_log
from perfsweep.measure.logs.metrics import Setting
from perfsweep.measure.logs.reader import read_log
from perfsweep.measure.logs.side_metrics import extremes, measure_beside
from perfsweep.measure.logs.value import failure_of, measure_log
from perfsweep.outcomes import Failure, Outcome
from perfsweep.plan.plan import Plan
from perfsweep.report import files

OOM, CRASH, NODE = Failure.CUDA_OOM, Failure.EXIT_CODE, Failure.NODE_FAILURE
PATTERN = {"pattern": r"\(ms\): (\S+)", "better": "lower"}


def megatron(ms, steps=40, *, stall=0, batch=8, length=4_096, loss=2.0, total=True):
    """With `stall`, every third step takes that long."""
    lines = [f"  seq_length .......... {length}\n"] * bool(length)
    for step in range(1, steps + 1):
        took, of = stall if stall and step % 3 == 0 else ms, f" iteration {step}/ {steps} |" * total
        lines.append(
            f"{of} elapsed time per iteration (ms): {took:.2f} | global batch size: {batch} | lm loss: {loss} |\n"
        )
    return "".join(lines)


def titan(tps, steps=40):
    return "".join(
        f"step: {step}  loss: 2.0  memory: 1GiB(1%)  tps: {tps:,.0f}  tflops: 9.0  mfu: 1%\n"
        for step in range(1, steps + 1)
    )


def answering(tmp_path):
    def answer(logs, blocks=6, overrides=None, nodes=lambda block: ["n1"], **keys):
        """`logs` gives each variant's log, or its failure, from the noise `x` and the block, position and case."""
        keys = {"variants": {name: {"v": name} for name in logs}, "repeats": blocks, "infeasible": [OOM]} | keys
        plan, noise = plan_of(**keys), random.Random(1)
        plan = Plan(plan.sweep, plan.cluster, overrides)
        run, measure = finished(plan, lambda *_: 1, nodes=nodes), plan.sweep.measure
        metrics = plan.sweep.side_metrics
        patterns = [each.pattern for each in metrics.values() if each.pattern]
        for job in run.jobs:
            of_nodes = noise.gauss(1, 0.003)
            for trial in job.trials:
                place = {"block": trial.block.number, "position": trial.position, "case": trial.block.case_label}
                log = logs[trial.variant](of_nodes * noise.gauss(1, 0.002), **place)
                (tmp_path / "log").write_text("" if isinstance(log, Failure) else log)
                read = read_log(tmp_path / "log", measure.pattern, "auto", patterns)
                outcome = Outcome(None, log) if isinstance(log, Failure) else failure_of(read)
                beside, outcome = measure_beside(read, metrics, Setting(), outcome or measure_log(read, measure))
                trial.take(outcome)
                trial.facts = of_log(read, measure, Setting())
                trial.facts["metrics"] |= beside
                trial.facts["extremes"] = extremes(read, metrics, Setting())
        results = files.write(run)
        if len(logs) > 1 and any(each.n for each in results.variants):
            again = compare(Path(results.folder, "results.csv"))
            assert essence(again) == essence(asdict(results))
        return results

    return answer


def compare(*arguments):
    return json.loads(
        CliRunner().invoke(app, ["compare", *map(str, arguments), "--json"], catch_exceptions=False).stdout
    )


def essence(results):
    keys = "case", "baseline", "variant", "n", "verdict", "caveats", "same_as_baseline", "per_gpu"
    return (
        [
            [*map(each.get, keys), [round(end, 6) for end in each["interval_pct"] or ()]]
            for each in results["comparisons"]
        ],
        [(each["case"], each["variant"], each["tied"]) for each in results["choices"]],
    )
