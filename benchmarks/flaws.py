"""For verdicts.py: the steps and losses of a simulated trial, and the flaws that it may be given."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import numpy as np

from perfsweep.judge.caveats import Caveat
from perfsweep.judge.settings import about_settings
from perfsweep.measure.logs.progress import OF_A_STEP, OUTPUT
from perfsweep.measure.logs.window import counted
from perfsweep.measure.observation import Observation
from perfsweep.measure.started import read_started
from perfsweep.plan.plan import Plan
from perfsweep.sweep.cluster import Cluster
from perfsweep.sweep.measure import Measure, SideMetric
from perfsweep.sweep.model import Sweep

REAL_STEPS = Path(__file__).parents[2] / "shared/samples/series/megatron_golden_step_times.json"
LIMITS = {"errors": SideMetric(pattern="errors=(.*)", better="lower", max=0)}
_STEPS = np.arange(1, 41)
_FALLING = 3 + 8 / (1 + _STEPS / 8)


@cache
def real_windows() -> list[list[float]]:
    """The steps that count of each real run."""
    runs = [dict(enumerate(each["step_s"], each["first_step"])) for each in json.loads(REAL_STEPS.read_text()).values()]
    return [[run[step] for step in counted([*run], Measure())] for run in runs]


def with_steps(row: Observation, window: Sequence[float]) -> Observation:
    """Scaled, so that their median is the trial's value."""
    course = np.array(window) * (row.value or 1) / np.median(window)
    return replace(row, course=course.tolist(), mean=float(course.mean()))


def batches(random: np.random.Generator, noise: float) -> list[float]:
    """What a seed's batches do to each step's loss."""
    return [*random.lognormal(0, noise, len(_STEPS))]


def healthy(row: Observation, of_batches: Sequence[float], random: np.random.Generator) -> Observation:
    """Its steps differ by 1.2%, as real ones do between their spikes."""
    losses = [[int(step), float(loss)] for step, loss in zip(_STEPS, _FALLING * of_batches, strict=True)]
    amounts = {OF_A_STEP: random.normal(400, 0.4), OUTPUT: random.normal(500, 10)}
    return replace(
        row,
        course=((row.value or 1) * random.lognormal(0, 0.012, 30)).tolist(),
        losses=losses,
        began_after=0,
        last_step=40,
        amounts=amounts,
        metrics={"errors": 0, "tflops_per_gpu": amounts[OF_A_STEP] / (row.value or 1)},
    )


def _climbing(by: float) -> Callable[[Observation], Observation]:
    return lambda row: replace(row, course=(row.course * np.linspace(1 - by / 2, 1 + by / 2, 30)).tolist())


def _climbing_under_noise(row: Observation) -> Observation:
    noise = np.random.default_rng(int((row.value or 1) * 1e9)).lognormal(0, 0.05, 30)
    return _climbing(0.15)(replace(row, course=(row.course * noise).tolist()))


def _with_losses(change: Callable[[float, float], float]) -> Callable[[Observation], Observation]:
    return lambda row: replace(row, losses=[[step, change(step, loss)] for step, loss in row.losses])


def _astray_once(row: Observation) -> Observation:
    return _with_losses(lambda step, loss: 1.3 * loss)(row) if row.block == 2 else row


def _slow_at_the_end(row: Observation) -> Observation:
    return replace(row, course=[*row.course[:-6], *(1.3 * each for each in row.course[-6:])])


def _ending_early(row: Observation) -> Observation:
    return replace(row, steps=20, course=row.course[:20], losses=row.losses[:30], last_step=30)


def _with_less(amount: str, share: float) -> Callable[[Observation], Observation]:
    return lambda row: replace(row, amounts={**row.amounts, amount: share * row.amounts[amount]})


#: By name: the caveat that it should get, and what it does to each trial.
FLAWS: dict[str, tuple[str, Callable[[Observation], Observation]]] = {
    "it skips a fifth of its steps": ("not_training", lambda row: replace(row, skipped=0.2)),
    "it stops printing its loss": ("not_training", lambda row: replace(row, losses=row.losses[:25])),
    "its loss is 10% higher": ("loss_differs", _with_losses(lambda step, loss: 1.1 * loss)),
    "its loss rises in the last 5 steps": ("loss_differs", _with_losses(lambda step, loss: loss + max(0, step - 35))),
    "its loss is 30% higher in one trial": ("loss_differs", _astray_once),
    "its loss spikes by 30% in every third step": (
        "loss_differs",
        _with_losses(lambda step, loss: loss if step % 3 else 1.3 * loss),
    ),
    "its step time climbs by 15% under 5% of noise": ("not_steady", _climbing_under_noise),
    "its step time climbs by 40%": ("not_steady", _climbing(0.4)),
    "its step time climbs by 10%": ("not_steady", _climbing(0.1)),
    "its last 6 steps are 30% slower": ("not_steady", _slow_at_the_end),
    "it ends after 30 of 40 steps": ("unequal_steps", _ending_early),
    "it resumed from a checkpoint": ("unequal_work", lambda row: replace(row, began_after=40)),
    "its model is 10% smaller": ("unequal_work", _with_less(OF_A_STEP, 0.9)),
    "its answers are 20% shorter": ("unequal_work", _with_less(OUTPUT, 0.8)),
    "some of its steps have errors": ("over_limit", lambda row: replace(row, extremes={"errors": [0, 7]})),
}


@cache
def unread(baseline: str, variant: str) -> Iterable[Caveat]:
    """What a run says of two variants whose parameter nothing reads."""
    variants = {name: {"misspelt": name} for name in (baseline, variant)}
    sweep = Sweep.model_validate({"name": "s", "workload": {"script": "python train.py"}, "variants": variants})
    plan = Plan(sweep, Cluster.model_validate({"name": "c", "host": "login", "workdir": "/w"}))
    facts = [{"started": asdict(read_started("", "python\0train.py\0\0\n", plan.varied, "1-a"))}] * 3
    return [*about_settings(plan, plan.cases[0], (baseline, variant), (facts, facts))]
