"""Every figure that a log yields, with what the sweep knows and the log does not."""

import math
import statistics
from dataclasses import dataclass, replace

from perfsweep.measure.logs.reader import Log
from perfsweep.measure.logs.steps import Step
from perfsweep.measure.logs.window import counted
from perfsweep.sweep.built_in import BUILT_IN, MEMORY
from perfsweep.sweep.measure import Measure

#: Dense TFLOPS of one GPU, as NVIDIA's benchmark recipes give them.
PEAK_TFLOPS = {
    "h100": {"bf16": 989, "fp8": 1_979},
    "b200": {"bf16": 2_250, "fp8": 4_500, "nvfp4": 9_000},
    "b300": {"bf16": 2_250, "fp8": 4_500, "nvfp4": 13_500},
    "gb200": {"bf16": 2_450, "fp8": 4_900, "nvfp4": 9_800},
    "gb300": {"bf16": 2_450, "fp8": 4_900, "nvfp4": 14_700},
}
_LLMB_WINDOW = range(35, 45)


@dataclass(frozen=True)
class Setting:
    """What a trial ran with. The log's own batch size and sequence length win over these."""

    gpu_type: str | None = None
    dtype: str | None = None
    seq_length: float | None = None
    global_batch_size: float | None = None
    gpus: float | None = None

    @property
    def peak_tflops(self) -> int | None:
        return PEAK_TFLOPS.get((self.gpu_type or "").lower(), {}).get((self.dtype or "").lower().partition("_")[0])


def full_steps(log: Log, setting: Setting) -> dict[int, Step]:
    """The log's steps, with the rates and MFU worked out where it does not print them."""
    return {number: _worked_out(step, log, setting) for number, step in log.steps.items()}


def figures_of(log: Log, setting: Setting) -> dict[str, float]:
    """The built-in metrics that the log gives once, for the whole run."""
    figures = log.found.figures
    whole = Step(0, step_time_s=figures.get("step_time"), tokens_per_s=figures.get("tokens_per_s"))
    whole = _worked_out(replace(whole, samples_per_s=figures.get("samples_per_s")), log, setting)
    found = figures | {"step_time": whole.step_time_s} | vars(whole)
    found["last_loss"] = next(reversed(log.losses.values()), None)
    # A sample that is below the log's own figure came too early to see the peak.
    if figures.get("gpu_memory_gb", math.inf) < max(figures.get(name, 0) for name in MEMORY):
        del found["gpu_memory_gb"]
    found["peak_memory_gb"] = next(filter(None, map(found.get, MEMORY)), None)
    return {name: value for name in BUILT_IN if (value := found.get(name)) is not None}


def _worked_out(step: Step, log: Log, setting: Setting) -> Step:
    batch, sequence = _batch_and_sequence(log, setting)
    seconds = step.step_time_s
    if seconds is None and batch and step.samples_per_s:
        seconds = batch / step.samples_per_s
    samples = step.samples_per_s if step.samples_per_s is not None or not (batch and seconds) else batch / seconds
    tokens = step.tokens_per_s or (sequence * samples if sequence and samples else None)
    mfu = 100 * step.tflops_per_gpu / setting.peak_tflops if step.tflops_per_gpu and setting.peak_tflops else None
    gpus = setting.gpus or log.found.figures.get("gpus")
    of_one = step.tokens_per_s_per_gpu
    if gpus and of_one is None and tokens:
        of_one = tokens / gpus
    elif gpus and of_one is not None and not tokens:
        tokens = of_one * gpus
    rates = {"samples_per_s": samples, "tokens_per_s": tokens, "tokens_per_s_per_gpu": of_one}
    return replace(step, step_time_s=seconds, mfu_pct=step.mfu_pct or mfu, **rates)  # type: ignore[arg-type]


def metrics(log: Log, measure: Measure, setting: Setting) -> dict[str, float | None]:
    """Rates are over the measured window. What the log lacks, or has only as NaN, is None."""
    steps, figures = full_steps(log, setting), figures_of(log, setting)
    window = [steps[number] for number in counted(list(steps), measure)]

    def reduced(name: str, field: str) -> float | None:
        values = [value for step in window if (value := getattr(step, field, None)) is not None]
        if not values:
            return figures.get(name)
        return measure.reduce(values) if all(map(math.isfinite, values)) else None

    batch, sequence = _batch_and_sequence(log, setting)
    fields = {name: "step_time_s" if name == "step_time" else name for name in BUILT_IN}
    found = {field: reduced(name, field) for name, field in fields.items()}
    found |= {"global_batch_size": batch, "seq_length": sequence}
    return {name: finite(value) for name, value in found.items()}


def collectives(log: Log) -> dict[str, float]:
    """The average bus bandwidth of each test of nccl-tests that ended. One that ran again is numbered."""
    found: dict[str, float] = {}
    for at, each in enumerate(log.found.collectives, 1):
        if each.bus_bandwidth is not None:
            found[f"{each.name} (test {at})" if each.name in found else each.name] = each.bus_bandwidth
    return found


def llmb_figures(log: Log) -> dict[str, float | None] | None:
    """As llmb-run works them out, or None where it would give none: the mean of iterations 35 to 44 as printed."""
    printed = [step for step in log.found.printed if step.iteration is not None]
    chosen = [(index, step) for index, step in enumerate(printed) if step.iteration in _LLMB_WINDOW]
    whole = {step.iteration for _, step in chosen} == set(_LLMB_WINDOW)
    ended = any(step.iteration == step.last for step in printed)
    if not whole or not ended or any("grad norm: nan" in (step.diverged or "").lower() for step in printed):
        return None
    if log.format == "megatron":
        tflops = [log.found.unnumbered[index][1] for index, _ in chosen if index < len(log.found.unnumbered)]
    else:
        tflops = [step.tflops_per_gpu for _, step in chosen if step.tflops_per_gpu is not None]
    return {
        "step_time_s": finite(statistics.mean(step.step_time_s or 0 for _, step in chosen)),
        "tflops_per_gpu": finite(statistics.mean(tflops)) if tflops else None,
    }


def finite(value: float | None) -> float | None:
    """JSON has no NaN."""
    return value if value is not None and math.isfinite(value) else None


def _batch_and_sequence(log: Log, setting: Setting) -> tuple[float | None, float | None]:
    figures = log.found.figures
    return figures.get("global_batch_size", setting.global_batch_size), figures.get("seq_length", setting.seq_length)
